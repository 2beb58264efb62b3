"""Word lists for masking, case-folded: English, then Spanish, German, Portuguese and French.

A turn's language is not known, so each list holds all five.
"""


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Words that say what kind of number is coming.
SECRET_CUES = word_set("""
    pin code passcode cvv cvc cv csc otp ssn iban digit digits number num acct zip postcode
    número numero código codigo clave dígitos digitos nip dni
    nummer geheimzahl prüfziffer prüfnummer ziffern
    senha cpf nif
    numéro chiffres cryptogramme rib
""")
SECRET_CUE_ENDINGS = ("nummer", "code")  # of compounds, such as "Kontonummer"
PASSWORD_CUES = word_set("""
    password passwords passphrase passcode passwd pwd pw
    contraseña contrasena clave passwort kennwort senha passe
""")
TOPIC_CUES = PASSWORD_CUES | word_set("""
    card cards account accounts visa mastercard amex routing passport licence license
    tarjeta cuenta teléfono telefono karte kreditkarte bankkarte konto
    cartão cartao conta telefone telemóvel carte compte téléphone
""")
DATE_CUES = word_set("""
    birth birthdate birthday born dob expiry expiration expire expires expired expiring exp thru
    nacimiento nací nacido nacida caduca caducidad vence vencimiento
    geburtsdatum geburtstag geboren ablaufdatum gültig
    nascimento nasci nascido nascida validade expira naissance né née validité
""")

# Words that carry no content. They may stand between the groups of one number.
HESITATIONS = word_set("uh uhh uhm umm er erm ah eh hm hmm mm mhm huh äh ähm euh")
CONJUNCTIONS = word_set("and then or y luego und dann oder e depois et puis ou")
SEPARATORS = word_set("""
    dash hyphen space slash stroke dot point comma
    guion guión barra punto strich punkt traço ponto tiret
""")
ACKNOWLEDGEMENTS = word_set("""
    okay ok yeah yes yep yup right alright sure sorry please thanks no
    sí si vale ja genau sim oui d'accord bitte danke gracias obrigado obrigada merci
""")
COPULAS = word_set("""
    is was are be it's its that's thats says reads es son ist lautet sind é são est c'est sont
""")
LINKS = HESITATIONS | CONJUNCTIONS | SEPARATORS | ACKNOWLEDGEMENTS
LEAD_INS = (LINKS | COPULAS | word_set("so now think guess mean comes by")) - word_set("no right")
FILLERS = (LINKS | LEAD_INS) | word_set("""
    oh um well it that this the a i me let see go on got thank you correct
    next last first followed with again should would will of de
""")
PAUSES = word_set("i let hold hang wait one just")  # begin "let me see", "one moment" and the like

MONTHS = word_set("""
    january february march april may june july august september october november december
    jan feb mar apr jun jul aug sep oct nov dec
    enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre
    januar februar märz mai juni juli oktober dezember
    janeiro fevereiro março maio junho julho setembro outubro novembro dezembro
    janvier février mars avril juin juillet août septembre octobre novembre décembre
""")
DATE_LINKS = word_set("of the de del")

# Words that show a number to be a quantity.
CURRENCIES = word_set("usd eur gbp cad aud chf brl inr rs")
MONEY = CURRENCIES | word_set("""
    dollar dollars buck bucks pound pounds quid euro euros cent cents pence rupees
    dólares dolares pesos reais cêntimos centavos centimes
""")
UNITS = MONEY | word_set("""
    percent grand each apiece
    k million billion second seconds sec secs minute minutes min mins hour hours hr hrs h
    day days night nights week weeks month months year years yr yrs business working o'clock pm
    times attempts tries people mile miles km kg lb lbs cm inch inches feet degrees star stars
    kb mb gb tb gig gigs mbps points
    segundos minutos hora horas día días dias semanas meses años veces
    sekunden minuten stunden tage tagen wochen monate monaten jahre jahren mal uhr prozent
    anos vezes secondes heures jours semaines mois ans fois
""")
AMOUNT_WORDS = word_set("""
    paid paying charged charging billed cost costs owe owed spent refund refunded fee price amount
    total balance bill deposit worth limit
    pagué importe precio saldo bezahlt betrag preis kostet paguei valor preço payé montant prix
""")

# Stop words: none of them begins a password, or the name in an e-mail address.
STOP_WORDS = FILLERS | word_set("""
    an my your our their his her mine yours these those there here he she we they us him them
    i'm i've i'll i'd you're you've we're we've we'll they're there's what's let's im ive
    am were been being have has had do does did can could may might must shall cannot
    not never isn't wasn't don't doesn't didn't can't won't haven't hasn't couldn't wouldn't
    isnt wasnt dont doesnt didnt cant wont but because as if when while since until although
    what which who where why how to too for from in into at about after before over under up out
    off via than any some all every each both no none nothing something anything other another
    still already also just only even always very really quite definitely apparently actually
    probably maybe ever yet anymore today yesterday twice once one hold wait hang hello hi
    el la los las mi su un una que pero para por con en muy
    der die das mein meine ihr ihre ein eine nicht aber ich zu für mit schon noch sehr
    o os minha meu sua seu uma não mas eu com em muito
    le les mon ma votre une ne pas mais je pour avec très trop
""")
