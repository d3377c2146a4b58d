# Tests of the built programs, run as a user would run them.

headrace_add_pytests(cli)
# These make file systems and move gigabytes, which takes minutes on a slow or shared disk.
set_tests_properties(cli.containers cli.copy cli.faults cli.file_systems cli.load PROPERTIES TIMEOUT 1200)
