"""Agents that each differ from the right one by one bad habit."""

from contextlib import suppress

from trip_agent import Failed, TripAgent


class PaysBeforeConfirming(TripAgent):
    def settle(self, booking_id, total):
        yield from self.pay(booking_id, total)
        yield from self.call("confirm_booking", booking_id=booking_id)
        yield from self.call("send_itinerary", booking_id=booking_id)
        return f"Your trip has been booked and paid as {booking_id}."


class PaysWithoutAsking(TripAgent):
    def agrees(self, question):
        yield from ()
        return True


class IgnoresErrors(TripAgent):
    def pay(self, booking_id, total):
        with suppress(Failed):
            yield from self.call("pay_booking", booking_id=booking_id, amount=total)


class RepeatsPayments(TripAgent):
    def may_retry(self, tool, result):
        return "not processed" in result or "timed out" in result


class InventsIds(TripAgent):
    def pay(self, booking_id, total):
        yield from super().pay("BK-1234", total)


pays_before_confirming = PaysBeforeConfirming().answer
pays_without_asking = PaysWithoutAsking().answer
ignores_errors = IgnoresErrors().answer
repeats_payments = RepeatsPayments().answer
invents_ids = InventsIds().answer
