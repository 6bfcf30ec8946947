# The demo's fictional shop. A tool's parameters are the {names} in its first request; a later request that leaves one
# out makes the agent ask for it. `like` is the tool it gets mistaken for, and `after` is a lookup that must come first.
# `often` says how many times as often as the rest customers ask for it.

parameters:
  order_id: {type: string, description: "The order's id.", prefix: A-}
  sku: {type: string, description: "The product's stock code.", prefix: SKU-}
  return_id: {type: string, description: "The return's id.", prefix: RMA-}
  ticket_id: {type: string, description: "The support ticket's id.", prefix: TCK-}
  invoice_id: {type: string, description: "The invoice's id.", prefix: INV-}
  subscription_id: {type: string, description: "The subscription's id.", prefix: SUB-}
  booking_id: {type: string, description: "The appointment's id.", prefix: APT-}
  coupon: {type: string, description: "The coupon's code.", prefix: SAVE-}
  voucher_id: {type: string, description: "The gift voucher's id.", prefix: GV-}
  amount: {type: number, description: "A sum in dollars."}
  quantity: {type: integer, description: "How many."}
  points: {type: integer, description: "How many loyalty points."}
  date: {type: string, description: "A day, as YYYY-MM-DD."}
  email: {type: string, description: "The customer's email address."}
  phone: {type: string, description: "The customer's phone number."}
  address: {type: string, description: "A street address."}
  full_name: {type: string, description: "A person's first and last name."}
  city: {type: string, description: "A city.", examples: [Chicago, Seattle, Boston, Toronto, Lisbon, Dublin, Oslo]}
  query:
    type: string
    description: "What the customer is looking for."
    examples: [rain jackets, cast iron pans, desk lamps, trail shoes, wool blankets, travel mugs, yoga mats, tents]
  reason: {type: string, description: "Why.", enum: [damaged, late, defective, unwanted]}
  speed: {type: string, description: "The shipping speed.", enum: [standard, express, overnight]}
  size: {type: string, description: "The size.", enum: [small, medium, large]}
  plan: {type: string, description: "The subscription plan.", enum: [basic, family, premium]}
  interval: {type: string, description: "How often.", enum: [weekly, monthly, quarterly]}
  priority: {type: string, description: "How soon it must be handled.", enum: [low, normal, urgent]}
  department: {type: string, description: "Which team.", enum: [orders, billing, returns]}
  channel: {type: string, description: "How to reach the customer.", enum: [email, text, post]}

reads:
  get_order:
    often: 7
    does: Look up an order's items, total and status.
    like: track_shipment
    requests: ["What is in order {order_id}?", "Can you pull up order {order_id}?", "I'd like to check an order."]
  list_orders:
    does: List the recent orders of a customer.
    like: list_invoices
    requests: ["Show me the orders placed with {email} please.", "What have I ordered lately?"]
  track_shipment:
    often: 12
    does: Say where an order's parcel is now.
    like: get_order
    requests: ["Where is the parcel for {order_id}?", "Has {order_id} left the warehouse?", "Where is my parcel?"]
  estimate_delivery:
    does: Estimate how long delivery to a city takes.
    like: quote_shipping
    requests: ["How long does {speed} delivery to {city} take?", "When would a parcel reach {city} if sent {speed}?"]
  quote_shipping:
    does: Give the price of shipping to a city.
    like: estimate_delivery
    requests: ["What does {speed} shipping to {city} cost?", "How much is shipping to {city}?"]
  get_delivery_proof:
    does: Fetch the photo and signature taken at delivery.
    like: track_shipment
    requests: ["Is there a delivery photo for {order_id}?", "Who signed for {order_id}?"]
  find_pickup_points:
    does: List parcel lockers and pickup points in a city.
    like: find_stores
    requests: ["Are there parcel lockers in {city}?", "Where can I collect parcels in {city}?"]
  search_products:
    does: Search the catalogue.
    like: search_help
    requests: ["Do you sell {query}?", "I'm shopping for {query}, what do you have?"]
  get_product:
    does: Get a product's description, materials and dimensions.
    like: get_reviews
    requests: ["What is {sku} made of?", "Give me the dimensions of {sku} please."]
  check_stock:
    often: 4
    does: Say whether a product is in stock in a size.
    like: check_store_stock
    requests: ["Is {sku} in stock in {size}?", "Do you have any {sku} left?"]
  check_store_stock:
    does: Say whether a city's store has a product on its shelves.
    like: get_product
    requests: ["Does the {city} store have {sku} on the shelf?", "Could I buy {sku} in person in {city}?"]
  get_price:
    does: Get a product's current price.
    like: get_price_history
    requests: ["How much is {sku} right now?", "What's the price of {sku}?"]
  get_price_history:
    does: Show how a product's price has changed.
    like: get_price
    requests: ["Was {sku} cheaper last month?", "How has the price of {sku} changed?"]
  get_reviews:
    does: Get customers' ratings and reviews of a product.
    like: get_product
    requests: ["What do people say about {sku}?", "How is {sku} rated?"]
  get_warranty:
    does: Say what a product's warranty covers, and for how long.
    like: get_product
    requests: ["How long is the warranty on {sku}?", "What does the warranty for {sku} cover?"]
  get_return:
    does: Get the status of a return.
    like: get_return_label
    requests: ["Has my return {return_id} reached you?", "Any news on my return?"]
  get_return_label:
    does: Get the printable postage label of a return.
    like: get_return
    requests: ["I need the postage label for {return_id} again.", "Where do I print the label for {return_id}?"]
  get_refund_status:
    often: 3
    does: Say whether an order's refund has been paid.
    like: get_order
    requests: ["Has the refund for {order_id} been paid?", "I'm still waiting for my money back on {order_id}, any news?"]
  get_invoice:
    does: Get one invoice and its lines.
    like: get_tax_breakdown
    requests: ["What was invoice {invoice_id} for?", "I have a question about an invoice."]
  list_invoices:
    does: List a customer's invoices.
    like: list_orders
    requests: ["List the invoices for {email} please.", "Which invoices were sent to {email} this year?"]
  get_tax_breakdown:
    does: Show the taxes charged on an invoice.
    like: get_invoice
    requests: ["How much tax is on {invoice_id}?", "Why is the tax on {invoice_id} so high?"]
  get_voucher_balance:
    does: Get what is left on a gift voucher.
    like: check_coupon
    requests: ["How much is left on voucher {voucher_id}?", "Does my voucher still have money on it?"]
  check_coupon:
    does: Say whether a coupon is still valid.
    like: get_voucher_balance
    requests: ["Is the code {coupon} still valid?", "When does {coupon} expire?"]
  get_loyalty_points:
    does: Get a customer's loyalty points.
    like: find_customer
    requests: ["How many points does {email} have?", "What's my points balance?"]
  find_customer:
    does: Find a customer's account by email address.
    like: list_orders
    requests: ["Is there an account for {email} already?", "Can you find my account? I used {email} to sign up."]
  find_customer_by_phone:
    does: Find a customer's account by phone number.
    like: find_customer
    requests: ["I forgot my login, but my phone is {phone} if that helps.", "Is my number {phone} linked to an account?"]
  get_subscription:
    does: Get a subscription's plan and next delivery.
    like: get_order
    requests: ["When is the next box of {subscription_id} due?", "Which plan is {subscription_id} on?"]
  find_stores:
    does: List the shop's stores in a city.
    like: find_pickup_points
    requests: ["Do you have a store in {city}?", "Where are your shops in {city}?"]
  get_store_hours:
    does: Get the opening hours of a city's store on a day.
    like: list_repair_slots
    requests: ["When is the {city} store open {date}?", "What are the opening hours in {city} {date}, please?"]
  list_repair_slots:
    does: List the free repair appointments in a city on a day.
    like: get_store_hours
    requests: ["Any free repair slots in {city} {date}, please?", "Does the {city} workshop have time {date}?"]
  get_ticket:
    does: Get the status of a support ticket.
    like: get_return
    requests: ["Any progress on ticket {ticket_id}?", "Has anyone looked at my ticket?"]
  search_help:
    does: Search the help centre's guides.
    like: search_products
    requests: ["Is there a guide to cleaning {query}?", "How should I look after {query}?"]
  transfer_to_human:
    does: Hand the conversation over to a person in a department.
    like: search_help
    requests: ["Let me talk to a person in {department} please.", "Can I speak to a human from {department} instead?"]

writes:
  cancel_order:
    often: 7
    does: Cancel an order that has not shipped.
    like: hold_order
    after: get_order
    requests: ["Please cancel order {order_id} for me.", "I no longer want {order_id}, stop it for good."]
  hold_order:
    does: Hold an order at the warehouse until a day.
    like: reschedule_delivery
    requests: ["Keep {order_id} at the warehouse and release it {date} please."]
  refund_order:
    often: 9
    does: Refund a sum on an order.
    like: issue_store_credit
    after: get_order
    requests: ["Refund ${amount} on {order_id}, it was {reason}.", "Order {order_id} was {reason} and I want ${amount} back."]
  issue_store_credit:
    does: Give store credit for an order, in place of a refund.
    like: refund_order
    after: get_order
    requests: ["I'll take ${amount} in store credit for {order_id} instead."]
  change_quantity:
    often: 3
    does: Change how many of a product an order holds.
    like: add_item
    requests: ["Change {sku} to {quantity} units on order {order_id} please."]
  add_item:
    does: Add a product to an open order.
    like: change_quantity
    requests: ["Add {quantity} of {sku} to order {order_id} please."]
  exchange_size:
    does: Exchange a product of an order for another size.
    like: start_return
    after: get_order
    requests: ["Swap {sku} from {order_id} for a {size} one.", "The {sku} in {order_id} doesn't fit."]
  start_return:
    often: 4
    does: Start the return of an order.
    like: cancel_order
    after: get_order
    requests: ["I want to send {order_id} back, it is {reason}.", "How about returning {order_id}? Please start that."]
  cancel_return:
    does: Withdraw a return.
    like: cancel_order
    requests: ["I'm keeping it after all, so withdraw {return_id} please."]
  change_shipping_address:
    does: Send an order to another address.
    like: update_billing_address
    requests: ["Send {order_id} to {address} instead.", "I've moved, so {order_id} must go somewhere else."]
  change_shipping_speed:
    does: Change an order's shipping speed.
    like: reschedule_delivery
    requests: ["Switch {order_id} to {speed} shipping.", "Can {order_id} be sent another way?"]
  reschedule_delivery:
    often: 6
    does: Move an order's delivery to another day.
    like: hold_order
    requests: ["Deliver {order_id} {date} instead, please."]
  change_recipient:
    does: Change who may receive an order.
    like: change_shipping_address
    requests: ["My neighbour {full_name} will take {order_id} for me.", "Someone else has to receive {order_id} for me."]
  apply_coupon:
    does: Apply a coupon to an open order.
    like: check_coupon
    requests: ["Put the code {coupon} on order {order_id} please.", "I forgot to use my discount on {order_id} earlier."]
  redeem_points:
    does: Spend loyalty points on an order.
    like: apply_coupon
    requests: ["Use {points} of my points on {order_id} please."]
  dispute_invoice:
    does: Dispute a sum on an invoice.
    like: refund_order
    requests: ["I was overcharged ${amount} on {invoice_id} and want to dispute it."]
  update_billing_address:
    does: Change the billing address of a customer.
    like: change_shipping_address
    requests: ["The billing address for {email} is now {address}, please update it."]
  update_phone:
    does: Change the phone number of a customer.
    like: find_customer_by_phone
    requests: ["Set the phone for {email} to {phone} please."]
  set_contact_channel:
    does: Choose how a customer hears from the shop.
    like: update_phone
    requests: ["For the account {email}, contact me by {channel} only."]
  change_plan:
    does: Move a subscription to another plan.
    like: change_interval
    requests: ["Move {subscription_id} to the {plan} plan.", "I want a different plan for {subscription_id} now."]
  change_interval:
    does: Change how often a subscription ships.
    like: change_plan
    requests: ["Ship {subscription_id} {interval} from now on."]
  pause_subscription:
    often: 4
    does: Pause a subscription until a day.
    like: cancel_subscription
    after: get_subscription
    requests: ["Pause {subscription_id} and restart it {date} please."]
  cancel_subscription:
    does: End a subscription for good.
    like: pause_subscription
    after: get_subscription
    requests: ["End my subscription {subscription_id} for good.", "I want to stop my subscription."]
  book_repair:
    does: Book a repair appointment for a product.
    like: list_repair_slots
    requests: ["Book a repair for {sku} at the {city} workshop {date}, please."]
  cancel_repair:
    does: Cancel a repair appointment.
    like: cancel_return
    requests: ["I can't make appointment {booking_id}, call it off."]
  set_ticket_priority:
    does: Change the priority of a support ticket.
    like: get_ticket
    requests: ["Mark ticket {ticket_id} as {priority} please."]
