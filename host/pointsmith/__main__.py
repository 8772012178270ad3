"""The command's entry point. It imports nothing at first, so that an early Ctrl-C ends it quietly too."""


def main() -> None:
    try:
        import gc

        gc.set_threshold(100_000)  # Imports and batches make many objects and little garbage.
        from pointsmith.cli import main as command_line

        command_line.main()
    except KeyboardInterrupt:
        raise SystemExit(130) from None


if __name__ == "__main__":
    main()
