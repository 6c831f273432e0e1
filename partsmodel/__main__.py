from partsmodel.cli import main

main()
