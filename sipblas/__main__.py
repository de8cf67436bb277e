from sipblas._run._command import main

main()
