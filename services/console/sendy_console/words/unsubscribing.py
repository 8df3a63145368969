"""The words of the unsubscribe page. All but the English were translated by a language model."""

from typing import NamedTuple

from sendy_common.fields import locales


class Words(NamedTuple):
    mail: str  # takes the place of `{mail}` in the others
    unsubscribe: str
    question: str
    unsubscribed: str
    no_more: str
    undo: str
    undone: str
    back_on_list: str
    others_stay: str
    bad_link: str
    check_link: str
    unavailable: str
    try_later: str


LANGUAGES = {
    "en": Words(
        mail="{stream} emails from {sender}",
        unsubscribe="Unsubscribe",
        question="Do you want to stop getting {mail}?",
        unsubscribed="You are unsubscribed",
        no_more="You will get no more {mail}.",
        undo="Undo, and subscribe again",
        undone="You are subscribed again",
        back_on_list="You are back on the list for {mail}.",
        others_stay="Other kinds of email from this sender are not affected.",
        bad_link="This link is not valid",
        check_link="Nothing was changed. Check that you have the whole link, or use the one in a newer email.",
        unavailable="Please try again",
        try_later="We could not finish your request just now. Please open this link again in a few minutes.",
    ),
    "de": Words(
        mail="E-Mails der Art „{stream}“ von {sender}",
        unsubscribe="Abmelden",
        question="Möchten Sie keine {mail} mehr erhalten?",
        unsubscribed="Sie sind abgemeldet",
        no_more="Sie erhalten keine {mail} mehr.",
        undo="Rückgängig machen",
        undone="Sie sind wieder angemeldet",
        back_on_list="Sie erhalten wieder {mail}.",
        others_stay="Andere E-Mails dieses Absenders sind davon nicht betroffen.",
        bad_link="Dieser Link ist ungültig",
        check_link="Es wurde nichts geändert. Prüfen Sie, ob der Link vollständig ist, oder nutzen Sie einen neueren.",
        unavailable="Bitte versuchen Sie es erneut",
        try_later="Ihre Anfrage konnte gerade nicht bearbeitet werden. Öffnen Sie den Link in einigen Minuten erneut.",
    ),
    "es": Words(
        mail="correos de «{stream}» de {sender}",
        unsubscribe="Darse de baja",
        question="¿Quiere dejar de recibir {mail}?",
        unsubscribed="Se ha dado de baja",
        no_more="Ya no recibirá {mail}.",
        undo="Deshacer la baja",
        undone="Se ha suscrito de nuevo",
        back_on_list="Volverá a recibir {mail}.",
        others_stay="Los demás correos de este remitente no se ven afectados.",
        bad_link="Este enlace no es válido",
        check_link="No se ha cambiado nada. Compruebe que el enlace está completo o use el de un correo más reciente.",
        unavailable="Inténtelo de nuevo",
        try_later="No hemos podido completar su solicitud. Vuelva a abrir este enlace dentro de unos minutos.",
    ),
    "fr": Words(
        mail="e-mails «\xa0{stream}\xa0» de {sender}",
        unsubscribe="Se désabonner",
        question="Voulez-vous ne plus recevoir les {mail}\xa0?",
        unsubscribed="Votre désabonnement est confirmé",
        no_more="Vous ne recevrez plus les {mail}.",
        undo="Annuler et se réabonner",
        undone="Votre abonnement est rétabli",
        back_on_list="Vous recevrez de nouveau les {mail}.",
        others_stay="Les autres e-mails de cet expéditeur ne sont pas concernés.",
        bad_link="Ce lien est invalide",
        check_link="Rien ne change. Vérifiez que le lien est complet, ou utilisez celui du dernier e-mail.",
        unavailable="Veuillez réessayer",
        try_later="Nous ne pouvons pas traiter votre demande pour le moment. Rouvrez ce lien dans quelques minutes.",
    ),
    "pt": Words(
        mail="e-mails de “{stream}” enviados por {sender}",
        unsubscribe="Cancelar inscrição",
        question="Deseja deixar de receber {mail}?",
        unsubscribed="A sua inscrição foi cancelada",
        no_more="Não receberá mais {mail}.",
        undo="Desfazer e voltar a receber",
        undone="A sua inscrição foi reativada",
        back_on_list="Voltará a receber {mail}.",
        others_stay="Os outros e-mails deste remetente não são afetados.",
        bad_link="Este link não é válido",
        check_link="Nada foi alterado. Verifique se o link está completo ou use o de um e-mail mais recente.",
        unavailable="Tente novamente",
        try_later="Não foi possível concluir o seu pedido agora. Abra este link novamente daqui a alguns minutos.",
    ),
}


def language_for(accept_language: str) -> str:
    wanted = locales.choose(locales.preferences(accept_language) or [], LANGUAGES)
    return next(iter(locales.closest(wanted, LANGUAGES)), locales.DEFAULT_LANGUAGE)
