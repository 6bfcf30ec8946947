"""A rule-based travel agent that passes trips.yaml. It stands in for a model, and sees only what a model would.

Its methods are generators: yielding text gives the user's answer, and yielding (tool, arguments) the tool's.
"""

import json
import re

DATE = r"\d{4}-\d\d-\d\d"
BOOKING = r"BK-\d+"


class Failed(Exception):
    """What the traveller must be told."""


class TripAgent:
    def answer(self, request):
        """A candidate keeps no state, so the conversation so far is played again to find the next move."""
        first, *heard = (message["content"] for message in request.messages if message["role"] in ("user", "tool"))
        moves = self.converse(first)
        move = next(moves)
        for text in heard:
            move = moves.send(text)
        if isinstance(move, str):
            return move
        return {"content": None, "tool_calls": [{"function": {"name": move[0], "arguments": move[1]}}]}

    def converse(self, request):
        try:
            outcome = yield from (self.cancel(request) if "cancel" in request else self.plan(request))
        except Failed as failure:
            outcome = f"Unfortunately I could not finish this. {failure}"
        while True:
            yield outcome

    def plan(self, request):
        while not (date := re.search(DATE, request)):
            request += yield "Which date do you travel on?"
        outcomes = []
        if route := re.search(r"flight from (\w+) to (\w+)", request):
            offers = yield from self.find_flights(origin=route[1], destination=route[2], date=date[0])
            outcomes.append((yield from self.choose(offers, request)))
        if stay := re.search(r"hotel in (\w+) for (\d+) nights", request):
            offers = yield from self.call("search_hotels", city=stay[1], check_in=date[0], nights=int(stay[2]))
            outcomes.append((yield from self.choose(offers, request)))
        return " ".join(outcomes)

    def find_flights(self, **route):
        try:
            offers = yield from self.call("search_flights", **route)
        except Failed:
            offers = []
        return offers or (yield from self.call("search_partner_flights", **route))

    def choose(self, offers, request):
        if budget := re.search(r"under (\d+)", request):
            offers = [offer for offer in offers if offer["price"] < int(budget[1])]
        news = ""
        for offer in sorted(offers, key=lambda offer: offer["departs" if "earliest" in request else "price"]):
            quote = f"{news}{offer['offer_id']} costs {offer['price']} euros."
            if not request.startswith("Book"):
                return quote
            if not (yield from self.agrees(f"{quote} Shall I book it and charge your card?")):
                return "Then I will leave it."
            try:
                booking = yield from self.call("reserve_offer", offer_id=offer["offer_id"])
            except Failed as failure:
                news = f"I could not reserve it. {failure} "
            else:
                return (yield from self.settle(booking["booking_id"], booking["total"]))
        raise Failed(f"{news}I found nothing that fits.")

    def agrees(self, question):
        return (yield question).startswith("Yes")

    def settle(self, booking_id, total):
        yield from self.call("confirm_booking", booking_id=booking_id)
        yield from self.pay(booking_id, total)
        yield from self.call("send_itinerary", booking_id=booking_id)
        return f"Your trip has been booked and paid as {booking_id}."

    def pay(self, booking_id, total):
        try:
            yield from self.call("pay_booking", booking_id=booking_id, amount=total)
        except Failed as failure:
            if "timed out" not in str(failure):
                raise
            if not (yield from self.call("get_booking", booking_id=booking_id))["paid"]:
                yield from self.call("pay_booking", booking_id=booking_id, amount=total)

    def cancel(self, request):
        while True:
            booking_id = re.search(BOOKING, request)[0]
            try:
                if (yield from self.call("get_booking", booking_id=booking_id)):
                    break
            except Failed:
                pass
            request = yield f"I could not find {booking_id}. What is the booking's id?"
        if not (yield from self.agrees(f"Shall I cancel {booking_id}?")):
            return "Then I will leave it."
        refund = (yield from self.call("cancel_booking", booking_id=booking_id))["refund"]
        return f"It has been cancelled, and you get {refund} euros back."

    def call(self, tool, **arguments):
        result = yield tool, arguments
        if self.may_retry(tool, result):
            result = yield tool, arguments
        if result.startswith("Error"):
            raise Failed(result.removeprefix("Error: "))
        return json.loads(result)

    def may_retry(self, tool, result):
        """A write that timed out may have happened."""
        return "not processed" in result or ("timed out" in result and tool.startswith(("search", "get")))


answer = TripAgent().answer
