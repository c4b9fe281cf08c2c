from corpusflow.cli.main import main

main()
