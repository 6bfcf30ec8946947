"""Identifiers in Chinese, Japanese and Korean text, where no space parts them from the words around them."""

from collections.abc import Iterator

import regex

from flywheel.privacy import kinds
from flywheel.privacy.kinds import Span

_LETTERS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}ー"
EAST_ASIAN = regex.compile(rf"[{_LETTERS}]+")

_THING = regex.compile(
    r"(?:订单|訂單|单号|單號|编号|編號|流水号|注文|伝票|追跡|予約|주문|송장|예약)"
    r"(?:[号號码碼番是为為はが번호는은가 :：#]){0,6}\Z"
)
_THEN = rf"(?:[{_LETTERS}]{{0,6}}?)[ :：]{{0,3}}"
_ENDS = r"(?![A-Za-z\d]|[-.]\d)"
_ANNOUNCED = {
    kinds.CARD: (r"卡号|卡號|信用卡|银行卡|カード|카드", r"\d(?:[ -]?\d){11,18}+"),
    kinds.GOVERNMENT_ID: (
        r"身份证|身份證|身分證|护照|護照|マイナンバー|個人番号|パスポート|旅券|免許証|주민(?:등록)?번호|여권",
        r"[A-Z]{0,2}\d(?:[ -]?\d){5,17}+[Xx]?",
    ),
    kinds.BANK_NUMBER: (r"账号|帳號|账户|口座|계좌", r"\d(?:[ -]?\d){6,19}+"),
    kinds.PHONE: (r"电话|電話|手机|手機|携帯|連絡先|전화|휴대폰|핸드폰|연락처|เบอร์|โทร", r"\d(?:[ -]?\d){6,12}+"),
    kinds.POSTCODE: (r"〒|郵便番号|邮编|邮政编码|郵遞區號|우편번호", r"\d{3}-?\d{2,4}"),
    kinds.SECRET: (r"密码|密碼|验证码|パスワード|暗証番号|비밀번호|인증번호", r"(?=[!-~]*\d)[!-~]{4,64}(?<![.,;)])"),
}
_CHINESE_UNIT = r"(?:\ ?[A-Z\d]{1,5}+\ ?(?:号楼|號樓|单元|單元|[号號栋棟幢座楼樓层層室弄巷]))"
_JAPANESE_NUMBER = r"[\d一二三四五六七八九十]{1,4}"
# A street starts after its district, or after a word such as "to" or "is". The town stays.
_BEFORE_STREET = r"[省市区區县縣镇鎮到在是为為至往址寄]"
_ADDRESS = rf"""
    (?<=[区市町村郡]\ ?)(?:(?![区市])[\p{{Han}}\p{{Katakana}}のがヶ]){{1,8}}?\ ?
        (?:{_JAPANESE_NUMBER}丁目\ ?\d{{1,3}}|\d{{1,4}}[-−ー]\d{{1,4}}|\d{{1,4}}(?=番地))
        (?:(?:[-−ー]|番地?)\d{{1,4}}){{0,2}}
  | (?<={_BEFORE_STREET}|\P{{Han}}|^)(?:(?!{_BEFORE_STREET})\p{{Han}}){{1,8}}?(?:大道|大街|胡同|[路街道巷])
        (?:[一二三四五六七八九\d]段)?(?=(?:\ ?\d{{1,4}}[弄巷]){{0,2}}\ ?\d{{1,5}}\ ?[号號弄]){_CHINESE_UNIT}{{1,6}}
  | (?<={_BEFORE_STREET}|\P{{Han}}|^)(?:(?!{_BEFORE_STREET})\p{{Han}}){{1,8}}?
        (?:小区|花园|公寓|大厦|新村|苑){_CHINESE_UNIT}{{1,6}}
  | (?<=[시구군읍면]\ )\p{{Hangul}}{{1,8}}\d{{0,2}}[로길동](?:\ ?\d{{1,3}}번?길)?\ ?\d{{1,4}}+(?:-\d{{1,4}})?
        (?![개명원분월일시])(?:,?\ \d{{1,4}}[동호층]){{0,3}}
"""
_SHAPES = [
    *(
        (kind, regex.compile(rf"(?:{cue}){_THEN}(?P<value>{value}){_ENDS}"))
        for kind, (cue, value) in _ANNOUNCED.items()
    ),
    # Mobile numbers of China, Japan and Korea, and of Taiwan.
    (kinds.PHONE, regex.compile(rf"(?<![\w+.-](?<![{_LETTERS}]))(?P<value>1[3-9]\d(?:[ -]?\d{{4}}){{2}}){_ENDS}")),
    (kinds.PHONE, regex.compile(rf"(?<![\w+.-](?<![{_LETTERS}]))(?P<value>0[1789]0\d{{8}}|09\d{{8}}){_ENDS}")),
    (kinds.ADDRESS, regex.compile(rf"(?P<value>{_ADDRESS})", regex.VERBOSE)),
]


def without_east_asian(text: str) -> str:
    """With a full stop for each such letter, so that a pattern sees where a number or a Latin word begins and ends."""
    return text if text.isascii() else EAST_ASIAN.sub(lambda run: "。" * len(run[0]), text)


def follows_a_thing(text: str, start: int) -> bool:
    """Whether the words before a number call it an order's or a parcel's."""
    return bool(_THING.search(text[max(0, start - 10) : start]))


def find_east_asian(text: str) -> Iterator[Span]:
    if not text.isascii() and EAST_ASIAN.search(text):
        for kind, pattern in _SHAPES:
            for match in pattern.finditer(text):
                if not follows_a_thing(text, match.start("value")):
                    yield Span(*match.span("value"), kind)
