"""FlightService and HotelService: two MCP servers over one DuckDB catalogue."""

__version__ = "0.2.0"
