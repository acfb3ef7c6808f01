"""The kinds of argument that the tools share. Each one's rules end up in the tool's input schema."""

from typing import Annotated

from pydantic import Field

from travel_mcp import limits

Text = Annotated[str, Field(min_length=1, max_length=limits.TEXT_LENGTH)]
Quantity = Annotated[int, Field(strict=True, ge=1, le=limits.QUANTITY)]
Skip = Annotated[
    int,
    Field(strict=True, ge=0, le=10**9, description="Rows to skip, to continue a reply that was cut short"),
]
Key = Annotated[
    Text, Field(description="A fresh, unique key for this booking. Send the same one again only to retry it")
]
BookingId = Annotated[Text, Field(description="The id of a booking, such as BK-1")]
