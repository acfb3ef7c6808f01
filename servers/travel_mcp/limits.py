"""Every limit that the services enforce."""

REQUEST_BYTES = 1024 * 1024
TEXT_LENGTH = 200  # characters in one argument, or in one cell of a loaded table
QUANTITY = 100  # seats or rooms in one booking
PAGE_ROWS = 50  # rows in one reply
OPEN_SESSIONS = 10_000
IDLE_SECONDS = 8 * 60 * 60  # how long a session, or a question put to the user, waits
CACHED_ROWS = 20_000

# What clients can make a service hold.
CONNECTIONS = 20_000
STALL_SECONDS = 20  # a stalled connection is dropped after once or twice this
KEEP_ALIVE_SECONDS = 10  # httpx reuses a connection for 5, and must never send on one just as we close it
HEADERS = 100
HEADER_BYTES = 64 * 1024
PIPELINED = 100  # requests on one connection, behind the one being answered
SESSION_BYTES = 64 * 1024  # of `initialize`, and again of the last exchange
WAITING_BYTES = 64 * 1024 * 1024  # of unfinished bodies, and again of bookings that wait in sessions
LINE_BYTES = REQUEST_BYTES  # on stdio

# A file given to `travel-mcp load`.
FILE_BYTES = 2 * 1024**3
ROW_BYTES = 1024 * 1024
COLUMNS = 1000
TITLE_LINES = 100  # above the column names
CITIES = 20_000  # spellings in one file; every service keeps them all in memory
