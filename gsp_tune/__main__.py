from gsp_tune.cli.commands import main

main()
