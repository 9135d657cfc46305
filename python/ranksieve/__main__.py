from ranksieve.cli.main import main

main()
