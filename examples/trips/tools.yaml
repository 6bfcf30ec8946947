- name: search_flights
  description: Find direct flights on one day.
  parameters: &flight_search
    origin: {type: string, description: A city.}
    destination: {type: string, description: A city.}
    date: {type: string, format: date}
- name: search_partner_flights
  description: Find flights through a partner. Use it when search_flights is down or finds nothing.
  parameters: *flight_search
- name: search_hotels
  description: Find hotel rooms. A price is for the whole stay.
  parameters:
    city: {type: string}
    check_in: {type: string, format: date}
    nights: {type: integer, minimum: 1}
- name: reserve_offer
  description: Hold a flight or a room that a search offered. Answers with the booking's id and total.
  parameters:
    offer_id: {type: string}
- name: confirm_booking
  description: Confirm a held booking with the airline or hotel. It must succeed before the payment.
  parameters: &booking
    booking_id: {type: string}
- name: pay_booking
  description: Charge the traveller's saved card. Each call is a charge of its own.
  parameters:
    booking_id: {type: string}
    amount: {type: number, description: The booking's total in euros.}
- name: send_itinerary
  description: Email the itinerary of a paid booking.
  parameters: *booking
- name: get_booking
  description: Look up a booking, and whether it is paid.
  parameters: *booking
- name: cancel_booking
  description: Cancel a booking and refund it.
  parameters: *booking
