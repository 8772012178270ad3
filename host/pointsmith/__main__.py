"""The command's entry point. It imports nothing at first, so that an early Ctrl-C ends it quietly too."""


def main() -> None:
    try:
        from pointsmith.cli import main as command_line

        command_line.main()
    except KeyboardInterrupt:
        raise SystemExit(130) from None


if __name__ == "__main__":
    main()
