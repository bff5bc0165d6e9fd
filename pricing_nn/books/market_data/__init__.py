"""Today's market, from a folder of files or one workbook."""

from pricing_nn.books.market_data.data import MarketData

__all__ = ["MarketData"]
