from ctest_exporter.commands.main import main

main()
