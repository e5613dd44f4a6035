from torchrepro.cli import main

main()
