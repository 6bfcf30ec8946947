FREE_FROM_CENTS = 5000
SHIPPING_CENTS = 495


def total(cents):
    return cents if cents > FREE_FROM_CENTS else cents + SHIPPING_CENTS
