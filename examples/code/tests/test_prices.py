import unittest

from prices import total


class TotalTest(unittest.TestCase):
    def test_a_small_order_pays_shipping(self):
        self.assertEqual(total(4999), 5494)

    def test_shipping_is_free_from_fifty(self):
        self.assertEqual(total(5000), 5000)
