from travel_mcp.cli import main

main()
