from pointsmith.cli.main import main

main()
