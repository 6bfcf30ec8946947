"""Keys in other languages, as the English keys that mean the same."""

from functools import cache
from itertools import accumulate

from flywheel.privacy.tokens import bare

# Without links such as "de", and without separators. A word that is also an English key is left out.
_WORDS = {
    "first_name": """vorname rufname prénom prénoms primernombre primeironome voornaam imię förnamn fornavn etunimi
        имя отчество 名 名前 名字 お名前 이름 ชื่อ""",
    "last_name": """nachname familienname geburtsname apellido apellidos nomfamille nomnaissance cognome sobrenome
        apelido achternaam nazwisko efternamn etternavn efternavn sukunimi soyad soyadi příjmení фамилия прізвище
        姓 姓氏 苗字""",
    "full_name": """kundenname kontoinhaber karteninhaber ansprechpartner nombrecompleto nombrecliente nomcomplet
        nomclient nomecompleto nomecliente nominativo klantnaam volledigenaam adsoyad hoten namalengkap фио 姓名
        氏名 フリガナ ふりがな 顧客名 收件人 收货人 联系人 聯絡人 성명 고객명 수령인 الاسم""",
    "name": "nom nome naam navn namn nama nimi isim",
    "customer": """kunde empfänger cliente destinatario destinataire titular titulaire klant klient usuario
        utilisateur""",
    "date_of_birth": """geburtsdatum geburtstag gebdatum geburt nacimiento fechanac cumpleaños naissance nascimento
        nascita datanasc geboortedatum urodzenia födelsedatum fødselsdato syntymäaika doğumtarihi narození ngaysinh
        tanggallahir датарождения датанародження 出生日期 出生年月日 生日 生年月日 誕生日 생년월일 생일
        تاريخالميلاد जन्मतिथि""",
    "phone": """telefon telefonnummer telefonnr rufnummer handy handynummer mobil mobilnummer festnetz teléfono
        móvil celular téléphone portable telefone telemóvel cellulare telefoon telefoonnummer mobiel telefonu
        puhelin sodienthoai telepon телефон телефона 电话 電話 电话号码 電話號碼 電話番号 手机 手机号 手机号码 手機
        携帯 携帯番号 전화 전화번호 휴대폰 휴대폰번호 연락처 الهاتف""",
    "email": "correo correoelectrónico courriel почта 邮箱 电子邮件 メール メールアドレス 이메일",
    "street": """straße hausnummer calle rue rua logradouro straat straatnaam huisnummer ulica улица 番地 街道
        详细地址 상세주소""",
    "address": """adresse anschrift dirección domicilio endereço morada indirizzo adres adress osoite alamat diachi
        адрес 地址 住址 住所 주소 العنوان""",
    "postcode": """plz postleitzahl códigopostal codepostal cep codicepostale kodpocztowy postnummer postakodu
        почтовыйиндекс 邮编 邮政编码 郵便番号 우편번호""",
    "card_number": """kartennummer kreditkarte númerotarjeta tarjeta numérocarte cartão numerocarta kaartnummer
        номеркарты 卡号 卡號 カード番号 카드번호""",
    "account_number": """kontonummer númerocuenta cuentabancaria numérocompte numeroconta numeroconto
        rekeningnummer numerkonta clabe 银行账号 口座番号 계좌번호""",
    "national_id": """ausweisnummer personalausweis reisepass passnummer steuerid steuernummer versicherungsnummer
        versichertennummer pasaporte cédula nif nie curp rut passeport sécuritésociale nir passaporte passaporto
        codicefiscale paspoort paspoortnummer bsn burgerservicenummer pesel personnummer fødselsnummer
        henkilötunnus tckimlik tckimlikno паспорт снилс инн 身份证 身份证号 身份证号码 身分證字號 护照号 护照号码
        マイナンバー 旅券番号 주민등록번호 여권번호 númerodocumento""",
    "password": """passwort kennwort contraseña motpasse mdp senha wachtwoord hasło lösenord adgangskode salasana
        şifre matkhau пароль 密码 密碼 パスワード 暗証番号 비밀번호""",
    "user_id": """benutzername kundennummer nombreusuario idcliente númerocliente nomutilisateur numéroclient
        nomeutente gebruikersnaam klantnummer логин 用户名 ユーザー名 会員番号 아이디""",
    "order_number": """bestellnummer auftragsnummer rechnungsnummer sendungsnummer artikelnummer pedido factura
        commande facture ordine 订单号 订单编号 注文番号 주문번호""",
    "price": "preis betrag precio importe prix montant preço prezzo prijs cena цена 价格 金额 価格 金額 가격",
    "product": "produkt artikel producto produit produto prodotto товар 商品 商品名 상품",
    "color": "farbe couleur colore cor kleur kolor färg цвет 颜色 色 색상",
    "size": "größe taille talla tamaño taglia tamanho maat rozmiar размер 尺寸 サイズ 사이즈",
    "brand": "marke marque marca merk marka бренд 品牌 ブランド 브랜드",
    "status": "statut estado stato статус 状态 상태",
    "category": "kategorie catégorie categoría categorie kategoria категория 类别 カテゴリ",
    "country": "land pays país paese kraj страна 国家 국가",
    "city": "stadt wohnort ciudad ville cidade città stad woonplaats miasto город 城市",
}
_LINKS = {"de", "del", "du", "da", "do", "di", "la", "d"}
# In Romance and Slavic languages these follow the noun, as in telefono_cliente.
_QUALIFIERS = """cliente client clienta usuario utilisateur utente titular paciente patient contacto contato
    contact envío entrega livraison spedizione facturación facturation fatturazione cobrança principal fijo fixe
    fixo casa trabajo paterno materno residencial klienta dostawy клиента доставки nr nummer no"""
_SHORTEST_ENDING = 7  # letters of a word that counts at the end of a compound, as in Lieferadresse


@cache
def _english() -> dict[str, str]:
    return {bare(word): key for key, words in _WORDS.items() for word in words.split()}


@cache
def _qualifiers() -> set[str]:
    return set(map(bare, _QUALIFIERS.split()))


def in_english(tokens: list[str]) -> str | None:
    """The English key for a key's folded tokens, by its longest ending that is known."""
    tokens = [token for token in tokens if token not in _LINKS and not token.isdigit()]
    key = _by_ending(tokens)
    while key in (None, "customer") and len(tokens) > 1 and tokens.pop() in _qualifiers():
        key = _by_ending(tokens) or key
    return key


def _by_ending(tokens: list[str]) -> str | None:
    joined, starts = "".join(tokens), set(accumulate(map(len, tokens)))
    for start in range(len(joined)):
        ending = joined[start:]
        # One Chinese character ends many words, and a Korean key is one token.
        is_word = start == 0 or (len(ending) > 1 and start in starts) or len(ending) >= _SHORTEST_ENDING
        if is_word and (key := _english().get(ending)) and (start == 0 or key not in ("name", "first_name")):
            return key
    return None
