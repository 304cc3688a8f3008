from tilescope.cli import main

main()
