def check_prices(input_price: float | None, output_price: float | None, max_cost: float | None) -> None:
    if (input_price is None) != (output_price is None):
        raise ValueError("set both input_price and output_price, or neither")
    if max_cost is not None and input_price is None:
        raise ValueError("max_cost needs input_price and output_price")
