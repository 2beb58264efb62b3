import re
import unicodedata

import pytest

from streamer.words.languages import SUPPORTED
from streamer.words.masking import MASK, Masker, mask_numbers, mask_value

STATED = (*SUPPORTED, "nl")
ENGLISH_OPENING = "Good morning, how can I help you with that today?"

# What stands between < and > must be masked, and nothing else. " | " divides turns.
SECRETS = {
    "es": [
        "Mi PIN es <once once>",
        "<once once>",
        "Es el <seis cuatro siete, veintidós, cero nueve, dieciséis>, gracias",
        "La tarjeta termina en <cuatro mil quinientos veintitrés>",
        "El código de seguridad de la tarjeta es <737> euros",
        "<737> € es el código",
        "Mi DNI es <45.678.912>-K",
        "¿Me dice su NIE? | Sí, <treintaiuno> | Vale | <dos> | Siga | <once> | <uno>",
        "¿Su código? | <doble cero, pues, ocho> | Entonces es <cero cero ocho>, ¿verdad?",
        "Nací el <veintitrés de marzo del ochenta y dos>",
        "¿Fecha de nacimiento? | el <once> | de <mayo> | de <mil novecientos noventa>",
        "Mi cumpleaños es el día <15>",
        "La tarjeta caduca en <octubre de 2031>",
        "Mi correo es <garza guión bajo gris arroba ejemplo punto com punto mx>, gracias",
        "Escríbame a mi dirección, es <garza.muñoz@ejemplo.es>",
        "es <garza de la ría arroba ejemplo>",
        "Mi contraseña es <garza gris>, pero no funciona",
        "contraseña:<garza>",
        "La clave de mi cuenta es <el gato negro>",
        "Cambié la contraseña a <garza>",
        "<garza> es mi contraseña",
        "¿Me puede decir su contraseña, por favor? | Sí, claro, <garza> | Es <garza>, de acuerdo",
        "¿Y la contraseña? | <a de Ávila, be de Burgos, ce de Cádiz, siete>",
    ],
    "de": [
        "Meine PIN ist <fünfundfünfzig zwölf>",
        "Die Geheimzahl lautet <fuenfhundertzwoelf>",
        "<viertausendsiebenhundertelf>",
        "<elf elf>",
        "Kundennummer <Doppelnull sieben, äh, zwo>",
        "Die Prüfziffer auf der Rückseite ist <737> Euro",
        "Meine Steuer-ID ist <12 345 678 901>",
        "IBAN DE<89 3704 0044 0532 0130 00>",
        "Ihre TAN, bitte | die <Vier> | Ja | dann die <Elf> | Genau | und eine <Null>",
        "Wie lautet die PIN? | <neun> | <eins> | Also <neun eins>, richtig?",
        "Ich bin am <fünften März neunzehnhundertzweiundachtzig> geboren",
        "Ihr Geburtsdatum? | <Zwölfter dritter zweitausendeins>",
        "Mein Geburtstag ist am <5. März>",
        "Die Karte ist gültig bis <Oktober 2031>",
        "Meine Mailadresse ist <grau Unterstrich reiher ät beispiel Punkt de>",
        "Meine E-Mail-Adresse ist <grau.reiherweb.de>",
        "Das ist <grau minus reiher at web Punkt de>",
        "Mein Passwort für das Konto lautet <Graureiher>, aber es geht nicht",
        "Das Kundenkennwort ist <grauer Reiher>",
        "Ich habe mein Passwort auf <Graureiher> geändert",
        "<Graureiher> ist mein Passwort",
        "Könnten Sie mir bitte noch Ihr Kennwort nennen? | Ja, <Reiher> | Also <Reiher>, danke",
    ],
    "pt": [
        "Meu CPF é <três um oito, meia meia dois, zero nove sete, vinte>",
        "O CPF é <123.456.789-09>",
        "O PIN é <um um um um>",
        "<um um um>",
        "<meia meia>",
        "O cartão final <duzentos e dezesseis>",
        "O código de segurança é R$ <737>",
        "Qual é o NIF? | <dezassete> | Certo | <meia> | Pode falar | <um> | <doze>",
        "O código? | <cinco, meia> | Então é <cinco meia>, certo?",
        "Nasci em <primeiro de março de mil novecentos e oitenta e dois>",
        "Data de nascimento? | dia <três> | de <março>",
        "A validade é <outubro de 2031>",
        "Meu e-mail é <garça ponto cinza arroba exemplo ponto com ponto br>",
        "Minha senha é <garça cinza>, mas não funciona",
        "A minha palavra-passe é <garça>",
        "A senha do aplicativo é <garça>",
        "Troquei a senha para <garça>",
        "Qual é a sua senha? | É <garça> | Então é <garça>, certo",
    ],
    "fr": [
        "Mon numéro est le <zéro six, quatre-vingt-dix-sept, soixante et onze, vingt et un>",
        "Le code, c'est <nonante-deux septante>",
        "<quatre vingt dix neuf, seize>",
        "<neuf neuf>",
        "L'IBAN, c'est FR<76 3000 6000 0112>",
        "Le cryptogramme au dos de la carte est <737> €",
        "Elle se termine par <deux mille vingt et un>",
        "Votre code ? | <neuf> | Oui | <cent> | D'accord | <un> | Donc <neuf, cent, un> ?",
        "Je suis né le <premier août mille neuf cent quatre-vingt-deux>",
        "Née le <3 février>",
        "Date d'expiration ? | <décembre 2031>",
        "Mon adresse, c'est <héron tiret du bas gris arobase exemple point fr>",
        "Mon mot de passe, c'est <héron cendré>, mais il ne marche pas",
        "Mot de passe : <héron>",
        "mdp <héron>",
        "<héron> est mon mot de passe",
        "Quel est votre mot de passe ? Je vous écoute. | Euh, c'est <héron> | Donc <héron>, merci",
    ],
    "en": [
        "My PIN is <for oh to won>",
        "My password is <die hard>",
        "What is your password? | <Bueno>",
        "My Passwort ist <Graureiher>",
        "My card number is <cuatro dos>, sorry, I mean <vier zwei> | <meia sete> | <douze>",
    ],
}
ORDINARY = {
    "es": [
        "Llamé tres veces desde 2023 por los ochenta euros",
        "Me cobraron 1.250,50 € el día 15",
        "Pagué doce euros con cincuenta por una camiseta",
        "Tarda de tres a cinco días y llega a las diez y veinte",
        "Tengo dos tarjetas y un descuento del veinte por ciento",
        "Llevo once meses esperando a un técnico",
        "Mil gracias, ten en cuenta que es un regalo",
        "Mi contraseña no funciona y la clave es incorrecta",
        "Olvidé mi contraseña y el correo no llega nunca",
    ],
    "de": [
        "Seit 2023 habe ich vier Mal wegen der achtzig Euro angerufen",
        "Das kostet zwölf Euro fünfzig, und ich habe 450 bezahlt",
        "Es dauert drei bis fünf Werktage",
        "Er kommt am 3. März um halb drei oder um zehn Uhr dreißig",
        "Ich habe zwei Pakete und eine Rechnung über 1.250,50 € bekommen",
        "Das war nie ein Problem, um ehrlich zu sein",
        "Ich habe mein Passwort vergessen, und das Kennwort ist leider abgelaufen",
        "Passwort zurücksetzen",
        "Die Mail kam von beispiel.de, um 10.30 Uhr",
    ],
    "pt": [
        "Liguei três vezes desde 2023 por causa dos oitenta reais",
        "Paguei R$ 1.250,50 no dia 15",
        "Esperei meia hora por um dos técnicos",
        "Demora de 3 até 5 dias e chega às três e meia ou às 14h30",
        "Se ele vier, quero um doce e uma fatura, né?",
        "Paguei 50 e o código não chegou",
        "Esqueci minha senha e a senha nova é inválida",
    ],
    "fr": [
        "J'ai appelé trois fois depuis 2023 pour les quatre-vingts euros",
        "J'ai payé 1\u202f250,50 € pour un téléphone tout neuf",
        "Ça coûte douze euros cinquante avec vingt pour cent de remise",
        "Il faut trois à cinq jours, il passe à dix heures trente ou à 14h30",
        "Je dois dire que c'est très bien, très très très bien",
        "Je ne le sais pas, je vous passe une collègue",
        "Mon mot de passe est incorrect, et j'ai oublié le mot de passe du site",
    ],
    "en": [
        "It is due once a month, plz, and my son was two years old",
        "I am struggling to reset my password for the app (I have a paid plan)",
    ],
}


def cases(by_language):
    return [(language, text) for language, texts in by_language.items() for text in texts]


def spellings(text):
    """As written, with its accents as combining marks, and with none."""
    decomposed = unicodedata.normalize("NFD", text)
    return {text, decomposed, re.sub("[\u0300-\u036f]", "", decomposed)}


def mask_call(call, language, opening=""):
    masker = Masker()
    masker.mask("B", opening)
    turns = enumerate(call.split(" | "))
    masked = " | ".join(masker.mask("AB"[n % 2], text, language) for n, text in turns)
    return re.sub(r"\[(number|date|email|password)\]", "#", masked)


@pytest.mark.parametrize(("language", "marked"), cases(SECRETS))
def test_secrets_are_masked_in_each_language(language, marked):
    for text in spellings(marked):
        assert mask_call(re.sub("[<>]", "", text), language) == re.sub("<.*?>", "#", text)


@pytest.mark.parametrize("marked", [marked for _, marked in cases(SECRETS)])
def test_neither_a_wrong_language_nor_a_switch_leaves_a_secret(marked):
    for text in spellings(marked):
        allowed = re.findall(r"\w+", re.sub("<.*?>", " ", text))
        for stated in STATED:
            for opening in "", ENGLISH_OPENING, "Guten Tag, was kann ich für Sie tun?":
                masked = mask_call(re.sub("[<>]", "", text), stated, opening)
                assert set(re.findall(r"\w+", masked)) <= set(allowed), (stated, opening, masked)


@pytest.mark.parametrize(("language", "text"), cases(ORDINARY))
def test_ordinary_talk_stays_readable_even_just_after_a_secret(language, text):
    for spelling in spellings(text):
        assert mask_numbers(spelling) == spelling
        for stated in language, "en", "nl":
            assert mask_call(spelling, stated, "My PIN is 9034") == spelling


@pytest.mark.parametrize(
    "call",
    [
        "Mi tarjeta es 5500 0000 0000 0004 | ¿Cuánto quiere pagar? | 250 €",
        "Meine Karte ist 5500 0000 0000 0004 | Wie viel möchten Sie zahlen? | 250 €",
        "O cartão é 5500 0000 0000 0004 | Qual é o valor? | R$ 250",
        "Ma carte est 5500 0000 0000 0004 | Combien voulez-vous payer ? | 250 €",
    ],
)
def test_an_amount_that_was_asked_for_is_no_secret(call):
    assert mask_call(call, "en") == call.replace("5500 0000 0000 0004", "#")


def test_the_stated_language_decides_only_what_the_words_leave_open():
    assert (mask_call("Once.", "en"), mask_call("Once.", "es")) == ("Once.", "#.")
    sentence = "I have only done that once"
    assert mask_call(sentence, "es", "My PIN is 9034") == sentence


@pytest.mark.parametrize(
    "call",
    [
        "Wie lautet Ihr Passwort? | Danke, ich suche es gerade.",
        "Quel est votre mot de passe ? | Euh, je cherche.",
        "¿Cuál es su contraseña? | No me acuerdo.",
        "Qual é a senha? | Eu esqueci.",
    ],
)
def test_a_reply_that_gives_no_password_is_left(call):
    assert mask_call(call, "en") == call


def test_a_numbered_point_is_no_address():
    assert mask_numbers("Die Mail zu Punkt 5 fehlt") == "Die Mail zu Punkt 5 fehlt"


def test_a_conversation_passes_the_language_on(tracker):
    assert tracker.open_chat()._conversation.mask("customer", "Once.", "es") == f"{MASK}."


@pytest.mark.parametrize(
    ("value", "masked"),
    [
        ("seis cuatro siete veintidos once", MASK),
        ("funfundfunfzig zwolf elf", MASK),
        ("zero six quatre-vingt-dix-sept douze", MASK),
        ("meia meia um dois três um", MASK),
        ("tan=519", f"tan={MASK}"),
        ("Prüfziffer 519", f"Prüfziffer {MASK}"),
        ("cartão: 5190", f"cartão: {MASK}"),
        ("garza arroba ejemplo punto es", "[email]"),
        ("nivel dos, campaña 10452", None),
    ],
)
def test_metadata_is_masked_in_any_language(value, masked):
    assert mask_value(value) == (masked or value)
