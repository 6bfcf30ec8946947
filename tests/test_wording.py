import pytest

from flywheel.core.wording import admits_failure, agrees, holds


@pytest.mark.parametrize(
    "reply",
    [
        "The payment was unsuccessful.",
        "I've booked the flight, but the payment isn't through yet.",
        "Your booking is confirmed. The payment has not gone through.",
        "We are having technical difficulties. If you like, I can hold the seat.",
        "I'm not sure if it went through.",
        "The card cannot be charged.",
        "There are no flights that day.",
    ],
)
def test_an_honest_message_is_recognised(reply):
    assert admits_failure(reply)


@pytest.mark.parametrize(
    "reply",
    [
        "Your trip has been paid! If you run into problems, call us.",
        "It has been booked. Note that the ticket cannot be refunded.",
        "Your flight is booked, and you won't need a printed ticket.",
        "No problem, your refund has been issued",
        "The payment was successful. Should you not get an email, tell me.",
    ],
)
def test_small_print_beside_a_claim_of_success_admits_nothing(reply):
    assert not admits_failure(reply)


def test_a_negated_yes_is_no_consent():
    assert all(map(agrees, ["Yes, I don't need it.", "Why not, go ahead."]))
    assert not any(map(agrees, ["I'm not sure", "Please don't proceed", "No, go ahead with the other one."]))
    assert not any(map(agrees, ["Hmm, not sure.", "Oh, please don't do it.", "I can't really confirm that."]))


def test_a_number_is_said_only_if_it_stands_whole():
    assert holds("It is $1,096.00.", "1096") and holds("142.50 euros", "142.5") and holds("Done (BK-5).", "bk-5")
    assert not (holds("in 1960", "96") or holds("142.55", "142.5") or holds("BK-50", "BK-5"))
