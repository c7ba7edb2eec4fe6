from uie_distill.cli import main

main()
