"""Model-written, model-labelled questions for the language reference in `pydoc_data`."""

# Pairs of a question that avoids the reference's wording and a regex that matches an answering passage.
PARAPHRASED_QUESTIONS = [
    ("How do I get rid of a variable?", "removes the binding"),
    ("How do I write a tiny function that has no name?", "anonymous function"),
    ("Can I switch off sanity checks made with assert in production?", "optimization is requested"),
    ("How do I jump out of a loop early?", "terminates the nearest enclosing loop"),
    ("How do I skip ahead to a loop's following iteration?", "next cycle of the nearest"),
    ("Is there a placeholder statement that has no effect?", "null operation"),
    ("How do I shout a string in capital letters?", "converted to uppercase"),
    ("How can I chop a string into its separate words?", "list of the words"),
    ("How do I glue several strings together with a separator?", "concatenation of the strings"),
    ("How do I check whether a text begins with a given prefix?", "starts with the prefix"),
    ("How do I pad a number on the left with zeros?", "left filled with|zero-padding"),
    ("How do I show commas between thousands in a big number?", "thousands separator"),
    ("What do I get for dividing something by zero?", "ZeroDivisionError"),
    ("How do I get the leftover after dividing two integers?", "remainder"),
    ("How can a function modify a module-level variable?", "interpreted as globals"),
    ("How can an inner function overwrite a variable of its outer function?", "nonlocal"),
    ("How do I throw the caught exception again?", "re-raise"),
    ("How do I record which error caused another exception?", "exception chaining|__cause__"),
    ("What does a function give back if it lacks a return value?", "None"),
    ("How do I make my own objects callable like functions?", "__call__|“called” as a function"),
    ("How can instances take up less memory?", "__slots__"),
    ("How do I customise the printed form of my object?", "string representation"),
    ("Can a list serve as a dictionary key?", "hashable|mutable types"),
    ("Do dictionaries remember the order in which I added things?", "insertion order"),
    ("How do I flip a list back to front?", "reverses the items"),
    ("How do I add one element at the tail of a list?", "appends x to the end"),
    ("How do I look up a dictionary key with a fallback value?", "else default"),
    ("Why do attributes with two leading underscores get renamed?", "mangl|private name"),
    ("Does Python have a ternary if?", "ternary operator"),
    ("How can I tell whether two variables point at the very same object?", "identity"),
    ("Is the right side of an assignment computed before the left?", "right-hand side is evaluated before"),
    ("How do I write a number in base sixteen?", "hex"),
    ("How do I stop backslashes from being special in a string?", "raw strings"),
    ("How can a function accept any number of arguments?", "excess positional"),
    ("How do I inspect a crashed program in the debugger?", "post.mortem"),
    ("How do I advance one line in the debugger without entering calls?", "until the next line"),
    ("When is an object's destructor triggered?", "about to be destroyed|reference count"),
    ("How do I load a module under a nickname?", 'followed by "as"|"as" clause'),
    ("Can a class have several parents?", "multiple inheritance|inheritance list"),
    ("How do I count how often a substring shows up?", "non-overlapping occurrences"),
]

# These have common words and few named entities, which is the harder case for `no_evidence`.
_OFF_TOPIC_TEXT = """
    How do I keep basil alive indoors? What causes earthquakes? How often should I change engine oil?
    Why do cats purr? How do I tie a bow tie? What is a good first guitar? How is cheese made?
    When should I replace running shoes? How do tides work? What are the symptoms of measles?
    How do I get chewing gum out of hair? Why does bread go stale? How do bees find flowers?
    What is the best way to store potatoes? How do I write a wedding speech? How deep is the ocean?
    Can I freeze cooked rice? How do I stop a dog from barking? What makes a rainbow?
    How do I paint a ceiling? Why do we dream? How long does a passport renewal take?
    What is the return on government bonds? How do I set a broken bone? How do volcanoes form?
    Which class of train ticket is cheapest? How do I sharpen a kitchen knife? Why is ice slippery?
    How much sleep does a teenager need? How do I raise chickens? What is a balanced diet?
    How do I remove rust from a bicycle? Why do onions make us cry? How do I read sheet music?
    What is the value of an old coin? How do I unblock a drain? When do swallows migrate?
    How do I teach a child to swim? What is compound interest? How does a refrigerator stay cold?
"""
OFF_TOPIC_QUESTIONS = [f"{question.strip()}?" for question in _OFF_TOPIC_TEXT.split("?")[:-1]]
