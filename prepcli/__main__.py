from prepcli.cli.main import main

main()
