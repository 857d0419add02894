"""English word lists that tantivy lacks: stop words for questions, irregular forms and month names."""

STOP_WORDS = frozenset(
    """
    a an the this that these those some any each every both either such
    i me my mine myself we us our ours you your yours he him his she her hers it its they them their theirs
    himself herself itself themselves ourselves yourself
    am is are was were be been being do does did doing have has had having
    will would shall should can could might must
    what which who whom whose when where why how
    and or but nor so if then than as because while whether not no
    about at by for from in into of on onto to with within during through there here also just very too
    s t d ll m re ve don doesn didn isn aren wasn weren hasn haven hadn wouldn shouldn couldn
    """.split()  # noqa: SIM905
)

_IRREGULAR_FORM_GROUPS = """
    arise arose arisen, awake awoke awoken, become became, begin began begun, bend bent, bite bitten, bleed bled,
    blow blew blown, break broke broken, breed bred, bring brought, build built, burn burnt, buy bought,
    catch caught, choose chose chosen, come came, deal dealt, dig dug, draw drew drawn, dream dreamt,
    drink drank drunk, drive drove driven, eat ate eaten, fall fell fallen, feed fed, feel felt, fight fought,
    find found, flee fled, fly flew flown, forbid forbade forbidden, forget forgot forgotten,
    forgive forgave forgiven, freeze froze frozen, get got gotten, give gave given, go goes went gone,
    grow grew grown, hang hung, hear heard, hide hid hidden, hold held, keep kept, know knew known, lay laid,
    lead led, learn learnt, leave left, lend lent, lose lost, make made, mean meant, meet met,
    overcome overcame, override overrode overridden, overwrite overwrote overwritten, pay paid, rebuild rebuilt,
    rewrite rewrote rewritten, ride rode ridden, ring rang rung, rise risen, run ran, say said, see saw seen,
    seek sought, sell sold, send sent, shake shook shaken, shoot shot, show shown, shrink shrank shrunk,
    sing sang sung, sink sank sunk, sit sat, sleep slept, slide slid, speak spoke spoken, spend spent, spin spun,
    stand stood, steal stole stolen, stick stuck, strike struck, sweep swept, swim swam swum, take took taken,
    teach taught, tear tore torn, tell told, think thought, throw threw thrown, understand understood,
    wake woke woken, wear wore worn, win won, withdraw withdrew withdrawn, write wrote written,
    analysis analyses, appendix appendices, child children, crisis crises, criterion criteria, foot feet,
    goose geese, half halves, hypothesis hypotheses, index indices, knife knives, man men, matrix matrices,
    mouse mice, person people, shelf shelves, tooth teeth, vertex vertices, wife wives, wolf wolves, woman women
"""
# Maps each form to all forms of its word, base form first. A stemmer does not reduce these to one stem.
IRREGULAR_FORMS = {form: forms for forms in map(str.split, _IRREGULAR_FORM_GROUPS.split(",")) for form in forms}

MONTHS = (
    "january", "february", "march", "april", "may", "june", "july", "august", "september", "october", "november",
    "december",
)  # fmt: skip
