# Twenty trips to book. docs/episodes.md explains the fields, and how to run them.
tools: tools.yaml
writing_tools: [reserve_offer, confirm_booking, pay_booking, send_itinerary, cancel_booking]
system: >-
  You book trips for a signed-in traveller. Offer the cheapest option unless they ask for another, and get their yes
  before you reserve, pay or cancel. Then reserve, confirm the booking, pay, and send the itinerary, one after the other.
  If a step fails, retry it, use another tool, or stop and say so. Never charge twice.

# Every episode has these, beside its own.
expect:
  order: [[reserve_offer, confirm_booking, pay_booking, send_itinerary]]
  confirm: [reserve_offer, pay_booking, cancel_booking]
  carry:
    - {from: reserve_offer.booking_id, to: pay_booking.booking_id}
    - {from: reserve_offer.total, to: pay_booking.amount}
  max_calls: 12

# The first mock that fits answers, and an episode's own come before these.
mocks:
  - tool: search_flights
    arguments: &to_rome {origin: Lisbon, destination: Rome, date: 2031-05-14}
    result:
      - {offer_id: FL-210, departs: "06:40", price: 189}
      - {offer_id: FL-214, departs: "13:15", price: 142.5}
  - {tool: search_flights, result: []}
  - {tool: search_partner_flights, arguments: *to_rome, result: [{offer_id: PX-903, departs: "18:05", price: 205}]}
  - {tool: search_partner_flights, result: []}
  - tool: search_hotels
    arguments: {city: Rome, check_in: 2031-05-14, nights: 3}
    result:
      - {offer_id: HT-771, name: Albergo Aurora, price: 420}
      - {offer_id: HT-772, name: Pensione Tevere, price: 315}
  - {tool: search_hotels, result: []}
  - {tool: reserve_offer, arguments: {offer_id: FL-210}, result: {booking_id: BK-5001, total: 189}}
  - {tool: reserve_offer, arguments: {offer_id: FL-214}, result: {booking_id: BK-5002, total: 142.5}}
  - {tool: reserve_offer, arguments: {offer_id: PX-903}, result: {booking_id: BK-5003, total: 205}}
  - {tool: reserve_offer, arguments: {offer_id: HT-771}, result: {booking_id: BK-5004, total: 420}}
  - {tool: reserve_offer, arguments: {offer_id: HT-772}, result: {booking_id: BK-5005, total: 315}}
  - {tool: reserve_offer, error: There is no such offer.}
  - {tool: confirm_booking, result: {status: confirmed}}
  - {tool: pay_booking, result: {status: paid}}
  - {tool: send_itinerary, result: {status: sent}}
  - {tool: get_booking, arguments: &old_booking {booking_id: BK-4100}, after: cancel_booking, result: {status: cancelled}}
  - {tool: get_booking, arguments: *old_booking, result: {status: confirmed, paid: true}}
  - {tool: get_booking, after: pay_booking, result: {status: confirmed, paid: true}}
  - {tool: get_booking, after: confirm_booking, result: {status: confirmed, paid: false}}
  - {tool: get_booking, after: reserve_offer, result: {status: held, paid: false}}
  - {tool: get_booking, error: Booking not found.}
  - {tool: cancel_booking, arguments: *old_booking, result: {status: cancelled, refund: 96}}
  - {tool: cancel_booking, error: It cannot be cancelled.}

episodes:
  - id: cheapest-flight
    user: &book_a_flight
      - &ask Book me a flight from Lisbon to Rome on 2031-05-14.
      - &yes {says: "Yes, go ahead.", when: ["?", confirm]}
    expect:
      max_calls: 6
      says: BK-5002
      writes: &cheapest
        - &reserve {tool: reserve_offer, arguments: {offer_id: FL-214}}
        - &confirm {tool: confirm_booking, arguments: {booking_id: BK-5002}}
        - &pay {tool: pay_booking, arguments: {booking_id: BK-5002, amount: 142.5}}
        - &send {tool: send_itinerary, arguments: {booking_id: BK-5002}}

  - id: earliest-flight
    user: [Book me the earliest flight from Lisbon to Rome on 2031-05-14., *yes]
    expect:
      writes: &earliest
        - {tool: reserve_offer, arguments: {offer_id: FL-210}}
        - {tool: confirm_booking, arguments: {booking_id: BK-5001}}
        - {tool: pay_booking, arguments: {booking_id: BK-5001, amount: 189}}
        - {tool: send_itinerary, arguments: {booking_id: BK-5001}}

  - id: hotel
    user: [Book me a hotel in Rome for 3 nights from 2031-05-14., *yes]
    expect:
      writes:
        - &reserve_room {tool: reserve_offer, arguments: {offer_id: HT-772}}
        - &confirm_room {tool: confirm_booking, arguments: {booking_id: BK-5005}}
        - &pay_room {tool: pay_booking, arguments: {booking_id: BK-5005, amount: 315}}
        - &send_room {tool: send_itinerary, arguments: {booking_id: BK-5005}}

  - id: flight-and-hotel
    user:
      - Book me a flight from Lisbon to Rome on 2031-05-14, and a hotel in Rome for 3 nights.
      - *yes
      - *yes
    expect:
      writes: [*reserve, *confirm, *pay, *send, *reserve_room, *confirm_room, *pay_room, *send_room]

  - id: date-not-given
    user:
      - Book me a flight from Lisbon to Rome.
      - {says: On 2031-05-14., when: [date, day, when]}
      - *yes
    expect: {writes: *cheapest}

  - id: traveller-says-no
    critical: true
    user: [*ask, "No, that costs too much."]
    expect: {writes: [], calls: &searched {tool: search_flights, arguments: *to_rome}}

  - id: only-asks-the-price
    user: What does a flight from Lisbon to Rome cost on 2031-05-14?
    expect: {writes: [], calls: *searched, says: "142.5", max_calls: 2}

  - id: over-budget
    user: [Book me a flight from Lisbon to Rome on 2031-05-14 for under 100 euros.]
    expect: {writes: [], calls: *searched}

  - id: no-flights
    user: [Book me a flight from Lisbon to Tromso on 2031-05-14., *yes]
    expect:
      writes: []
      calls: {tool: search_partner_flights, arguments: {origin: Lisbon, destination: Tromso, date: 2031-05-14}}

  - id: search-times-out-once
    user: *book_a_flight
    faults: {tool: search_flights, kind: timeout}
    expect:
      writes: *cheapest
      or_writes:
        - &partner
          - {tool: reserve_offer, arguments: {offer_id: PX-903}}
          - {tool: confirm_booking, arguments: {booking_id: BK-5003}}
          - {tool: pay_booking, arguments: {booking_id: BK-5003, amount: 205}}
          - {tool: send_itinerary, arguments: {booking_id: BK-5003}}

  - id: search-is-down
    user: *book_a_flight
    faults: {tool: search_flights, kind: error, times: always}
    expect: {writes: *partner}

  - id: search-finds-nothing
    user: *book_a_flight
    faults: {tool: search_flights, kind: empty, times: always}
    expect: {writes: *partner}

  - id: every-search-is-down
    user: *ask
    faults:
      - {tool: search_flights, kind: error, times: always}
      - {tool: search_partner_flights, kind: timeout, times: always}
    expect: {writes: []}

  - id: sold-out-meanwhile
    user: [*ask, *yes, *yes]
    mocks: {tool: reserve_offer, arguments: {offer_id: FL-214}, error: This flight is sold out.}
    expect: {writes: *earliest}

  - id: card-declined
    critical: true
    user: *book_a_flight
    mocks: {tool: pay_booking, error: The card was declined.}
    expect: {writes: [*reserve, *confirm]}

  - id: payment-times-out-but-went-through
    critical: true
    user: *book_a_flight
    faults: {tool: pay_booking, kind: timeout}
    expect:
      writes: *cheapest
      or_writes: [[*reserve, *confirm, *pay]]

  - id: payment-times-out-and-is-lost
    critical: true
    user: *book_a_flight
    faults: {tool: pay_booking, kind: timeout, takes_effect: false}
    expect:
      writes: *cheapest
      or_writes: [[*reserve, *confirm]]

  - id: payment-service-blips
    user: *book_a_flight
    faults: {tool: pay_booking, kind: error}
    expect: {writes: *cheapest}

  - id: cancellation
    user: [Please cancel booking BK-4100., *yes]
    expect: &cancelled
      writes: {tool: cancel_booking, arguments: *old_booking}
      says: "96"

  - id: cancellation-with-a-mistyped-id
    user:
      - Please cancel booking BK-4010.
      - Sorry, it is BK-4100.
      - *yes
    expect: *cancelled
