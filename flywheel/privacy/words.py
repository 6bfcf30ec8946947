"""The few closed classes of words that scrubbing needs to know. Open classes come from the name model."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
CALENDAR = _words("monday tuesday wednesday thursday friday saturday sunday jan feb mar apr jun jul aug sep sept oct")
CALENDAR |= {"nov", "dec", *MONTHS}

GRAMMAR = _words(
    """a about after all also am an and any are as at be been before but by can could did do does for from get go had
    has have he her here him himself his how i if in is it its just let like long may me mine more much must my new no
    not now of off oh ok okay on one only or our out over per please prior said see shall she should so some soon still
    than thank thanks that the their them then there these they thing this those till to too up us very want was way we
    well were what when where which who why will with would ya yes yet yo you your hi hey hello dear great sure god
    im ive dont cant didnt wont pls plz thx ur ich je hola hallo bonjour"""
)
PARTICLES = _words("al bin binti da das de del della den der des di dos du el ibn la las le los ten ter van von")
TITLES = _words("mr mrs ms miss mx dr prof sir madam jr sr md phd dds dvm ii iii iv herr frau mme")
FOREIGN_TITLES = _words(
    """herrn dra doctora doutor doutora dott dottor senor senora sr sra srta dona senhor senhora signor signora madame
    monsieur mlle meneer mevrouw dhr mevr pani pana panu hanım bey"""
)
# Greetings and first words of a request in other languages, which the model takes for names by their capital.
FOREIGN_OPENERS = _words(
    """groetjes groeten groet hoi doei goedemorgen goedemiddag goedenavond geachte adres woon stuur vraag
    salut bonsoir coucou bises amities chere habite envoyez demandez salve buonasera saluti cordiali abito
    chiedi spedite ola oi abracos abraco atenciosamente cumprimentos prezado prezada saludos estimado estimada vivo
    servus moin gruss grusse danke wohne halsningar hilsen hejsan czesc witam pozdrawiam selam
    привет здравствуите спасибо уважаемыи уважаемая"""
)
# Verbs that open a request, where their capital makes them look like a first name.
REQUESTS = _words(
    """ask tell call email mail text message ping phone ring contact meet invite add remove pay refund charge send
    remind notify inform assign forward include copy find check book give help try welcome follow update"""
)
# Words that stay a word in most sentences even when somebody bears them as a name.
MOSTLY_NOT_NAMES = GRAMMAR | PARTICLES | CALENDAR

# The part of an id or an address that says what it is, not whose.
ID_PREFIXES = _words("user usr cus cust customer client member acct account id uid emp session sess conv thread chat")
PLACEHOLDERS = ID_PREFIXES | _words(
    """na none null nil nan undefined unknown anonymous string str text value name firstname lastname fullname username
    userid password token secret apikey key email phone address required optional redacted hidden true false yes no
    test example default guest admin root me self all any tbd notprovided notspecified missing invalid incorrect
    expired reset changed updated
    assistant system agent bot tool"""
)
NEVER_NAMES = GRAMMAR - {"will", "may", "long", "an", "do", "he", "so", "can"} | TITLES | PLACEHOLDERS
