from gsp_tune.cli import main

main()
