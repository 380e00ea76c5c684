from hpcgnn.cli import main

main()
