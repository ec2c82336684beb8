"""Stop words: words that belong to the phrasing of a question or a statement and not to its topic."""

import re

from app.evidence.text.tokenizer import build_word_set


def _parse_word_list(word_list: str) -> frozenset[str]:
    return frozenset(word_list.split())


# The most frequent words of each language, which identify it.
FREQUENT_WORDS_BY_LANGUAGE = {
    "en": build_word_set(
        "the and of to is was are were has have had with for that by from its it at on which be"
    ),
    "de": build_word_set(
        "der die das und ist sind wurde wurden hat haben hatte mit von für den dem ein eine einen einem einer"
        " im auf nicht sich bei zu zum zur laut rund etwa nach aus wird werden auch über seit als beträgt"
    ),
    "romance": build_word_set(
        "le la les des du est et une dans pour par sur été au aux el los las del es en un una con por que fue"
        " se de di il che della em não uma foi ha tiene"
    ),
}
_ENGLISH_FUNCTION_WORDS = FREQUENT_WORDS_BY_LANGUAGE["en"] | _parse_word_list("""
    a about above after again against all also although am among an another any as because been before being
    between both but can could did do does during each either he her here him his how however i if in into
    just many may might more most much must my neither no nor not off onto or other others our out over per
    shall she should so some such than their them then there these they this those though through under
    until up upon us via we what when where while who whom whose why will within without would yet you your
""")
# Words that are dropped from an English query, including the fragments of contractions.
FUNCTION_WORDS = _ENGLISH_FUNCTION_WORDS | _parse_word_list("""
    anyone anything aren cannot d didn doesn doing don else etc ever hasn haven having hers isn itself ll m
    me ours own re s someone something t theirs too ve versus very vs wasn whether yours
""")
# Normalized words that are never a named entity, including some that matter in a query ("first", "two").
MULTILINGUAL_FUNCTION_WORDS = _ENGLISH_FUNCTION_WORDS.union(
    *FREQUENT_WORDS_BY_LANGUAGE.values()
) | build_word_set("""
    whereas since unless below across along around despite down every less few fewer several same only even
    still now once ago therefore thus hence instead meanwhile moreover furthermore nevertheless nonetheless
    otherwise besides unlike like according overall together today yesterday later earlier last next first
    second third one two three four five six seven eight nine ten none nothing yes er sie wir ihr sein seine
    ihre diese dieser dieses um bis vor
""")
QUERY_FILLER_WORDS = _parse_word_list("""
    actually analyse analyze best called compare compared comparing comparison describe detailed differ
    difference differences different differs discuss exactly explain give happen happened happens help kind
    know known main mean meaning means need overview please provide really summarise summarize tell use used
    using want way ways work works advice beginner briefing comprehensive cons examples good guide include
    including newcomer practical pros recommendations summary thorough tips tutorial
    latest newest two several gives kinds 作用 用途 含义 方法 办法 至少 最多 最少
""")
NEGATIONS = _parse_word_list("not no never without")
# After "how", these words request a numeric value, and the answer does not repeat them.
DEGREE_WORDS = _parse_word_list("long often soon old far big large small high tall deep wide heavy fast")
# Function words that can be the topic of a question, as in "the with statement".
CODE_KEYWORDS = _parse_word_list("and any as else for from if in is not or while with")
# In "the --depth option", the last word adds no information and the option's documentation omits it.
IDENTIFIER_TYPE_WORDS = _parse_word_list(
    "option flag switch argument parameter setting directive command keyword"
)
CONTRAST_PATTERN = re.compile(
    r"\b(?:differ\w*|unlike|whereas|contrast|compar(?:e|ed|ison)|(?<!rather )than|similar"
    r"|opposed|versus|vs|asymmetry)\b"
    r"|区别|不同|相比|相较|違い",
    re.IGNORECASE,
)
CJK_FUNCTION_WORD_PATTERN = re.compile(
    "用来|[做干]什么|有?哪?几[种个块台次条位名项份]|需要|要用|怎么办|什么时候|多久|多长时间|那么|这么|已经|某个|某些|仍然|但是?|并且|如果|有没有"
    "|为什么|是什么|有什么|什么样|怎么样|有哪些|是不是|什么|怎么|怎样|如何|哪些|哪个|哪里|哪一[个年]|多少|是否|可以|能否|能够|应该"
    "|请问|帮我|我们|我想|一个|一下|这个|那个|这些|以及|或者|还是|关于|对于|之间|区别|不同|进行|使用|介绍|解释|意思"
    "|(?<!目)的|了(?!解)|(?<![现存正])在(?!线)|(?<![共饱总])和(?![平谐])|(?<!参)与|[是吗呢吧谁我你把被让]|(?<![人天刚])才(?![能华])|请(?!求)"
    "|(?<=[a-zA-Z ])[中里上下](?![国文心海载])|何(?=[\u3041-\u309f])|[\u3041-\u309f]+"
)
# The Stopwords ISO list has Korean interrogatives without their particles and verb endings.
KOREAN_QUESTION_WORD_PATTERN = re.compile(
    r"(?:며칠|몇|얼마|무엇|무슨|뭐|어디|언제|누구|누가|어떻|어떤|어느|알려).*|.?(?:나요|니까|가요)"
)
MONTH_REGEX = "January|February|March|April|May|June|July|August|September|October|November|December"
ENTITY_CONNECTOR_REGEX = "of|the|de|la|le|du|da|di|del|der|van|von|and|for|in|on|a|to|y|&"
