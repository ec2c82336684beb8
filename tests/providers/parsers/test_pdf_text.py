"""Tests that the text stored for a PDF is what its pages show. All inputs are fictional."""

import random
import textwrap

import pytest

from app.providers.parsers import read_file
from tests.providers.parsers.raw_pdf import build_raw_pdf, show_text
from tests.providers.parsers.samples import create_pdf


def parse_pdf(pdf):
    return read_file(bytes(pdf.output()), "a.pdf")


def parse_raw_pdf(*arguments, **options):
    return read_file(build_raw_pdf(*arguments, **options), "a.pdf")


@pytest.mark.parametrize("leader", ["." * 40, " " + "." * 40 + " ", " ." * 20 + " ", " " + "\x85" * 12])
def test_price_list_with_dot_leaders_keeps_every_row(leader):
    prices = [("Membership", "450"), ("Locker rental", "60"), ("Guest pass", "1")]
    content = "".join(
        show_text(f"{name}{leader}{price}", y=700 - 14 * row) for row, (name, price) in enumerate(prices)
    )
    assert parse_raw_pdf(content).text.split("\n") == [f"| {name} | {price} |" for name, price in prices]


@pytest.mark.parametrize(("headings", "is_kept"), [(["Kilns", "Glazes"], False), (["Terms", "Notes"], True)])
def test_dot_leaders_are_removed_only_if_they_refer_to_headings(headings, is_kept):
    first_page = (
        show_text("Overview", y=720) + show_text("Kilns.........2") + show_text("Glazes.........3", y=686)
    )
    text = parse_raw_pdf(first_page, *map(show_text, headings)).text.partition("\f")[0]
    assert ("Kilns … 2" in text, "Glazes … 3" in text) == (is_kept, is_kept)


def test_index_entries_are_not_table_rows():
    entries = [
        (f"{letter}_term", ("2", "1", "1, 2")[index % 3]) for index, letter in enumerate("abcdefghijkl")
    ]
    index_page = "".join(
        show_text(f"{term}.........{pages}", y=600 - 14 * row) for row, (term, pages) in enumerate(entries)
    )
    text = parse_raw_pdf(show_text("Kilns"), index_page).text.partition("\f\n")[2]
    assert text.split("\n\n") == [f"{term} … {pages}" for term, pages in entries]


def test_signatures_with_a_category_are_not_table_rows():
    pdf = create_pdf()
    for y, name in (60, "KILN_SIZE"), (65, "KILN_MAX_HEAT"), (70, "KILN_COUNT"):
        pdf.set_font("courier")
        pdf.text(20, y, name)
        pdf.set_font("helvetica")
        pdf.text(170, y, "[Constant]")
    text = read_file(bytes(pdf.output()), "a.pdf").text
    assert "KILN_MAX_HEAT [Constant]" in text and "|" not in text


@pytest.mark.parametrize(
    ("footer", "expected_count"),
    [
        ("Total due: $4,500", 4),
        ("Gesamtbetrag 4.500,00", 4),
        ("Balance EUR 90", 4),
        ("Invoice - 100{number}", 4),
        ("Policy 77812, valid until 2031", 1),
        ("Borealis Kilns", 0),
        ("Page {number} of 4", 0),
    ],
)
def test_repeated_footer_is_kept_if_it_has_a_figure(footer, expected_count):
    pages = [
        show_text(f"Order for {name}", y=500) + show_text(footer.format(number=number), y=50)
        for number, name in enumerate(["Ada", "Bo", "Cy", "Di"], 1)
    ]
    assert parse_raw_pdf(*pages).text.count(footer[:4]) == expected_count


def build_widget(entries, left, bottom, width=150):
    return f"/Subtype/Widget/T(f{left}-{bottom})/Rect[{left} {bottom} {left + width} {bottom + 14}]{entries}"


def test_form_values_and_ticks_are_stored_beside_their_labels():
    labels = ["Amount requested: ____________", "Country:", "Insured?", "Password:", "Internal code:"]
    content = "".join(show_text(label, y=700 - 30 * row) for row, label in enumerate(labels))
    content += show_text("Yes", 215, 640) + show_text("No", 275, 640)
    content += show_text("I,                                   , accept the terms.", y=520)
    annotations = [
        build_widget("/FT/Tx/V(18,750 euros)", 165, 696),
        build_widget("/FT/Ch/Ff 131072/Opt[[(NO)(Norway)][(SE)(Sweden)]]/V(NO)", 200, 666),
        build_widget("/FT/Btn/V/Off/AS/Off", 200, 636, 12),
        build_widget("/FT/Btn/V/On/AS/On", 260, 636, 12),
        build_widget("/FT/Tx/Ff 8192/V(secret)", 200, 606),
        build_widget("/FT/Tx/F 2/V(hidden)", 200, 576),
        build_widget("/FT/Tx/V(A rainwater tank)", 72, 550),
        build_widget("/FT/Tx/V(Ada Lane)", 80, 516, 90),
    ]
    assert " ".join(parse_raw_pdf(content, annotations=annotations).text.split()) == (
        "Amount requested: 18,750 euros Country: Norway Insured? ☐ Yes ☒ No Password: Internal code: "
        "A rainwater tank I, Ada Lane , accept the terms."
    )


def test_visible_annotations_are_stored_and_comments_are_reported():
    annotations = [
        "/Subtype/FreeText/Rect[72 640 300 660]/Contents(Signed on 3 May 2026)",
        "/Subtype/Stamp/Rect[72 500 300 540]/Name/NotApproved",
        "/Subtype/Text/Rect[72 400 90 420]/Contents(Ask for a discount)",
    ]
    document = parse_raw_pdf(show_text("Purchase order"), annotations=annotations)
    assert document.text.split("\n\n") == ["Purchase order", "Signed on 3 May 2026", "[Stamp: Not Approved]"]
    assert document.notices == ("Pop-up comments (1) were left out.",)


CLAUSE = show_text("Tenants may not keep pets.")  # "not" extends from x=132 to x=146.


@pytest.mark.parametrize(
    ("drawing", "annotations"),
    [
        ("132 703 m 146 703 l S", []),
        ("132 702.5 14 0.6 re f", []),
        ("132 702 14 0.4 re f 132 704 14 0.4 re f", []),
        ("", ["/Subtype/StrikeOut/Rect[0 0 1 1]/QuadPoints[132 709 146 709 132 697 146 697]"]),
        ("", ["/Subtype/Ink/Rect[131 701 147 706]/InkList[[132 703 146 704]]"]),
    ],
)
def test_struck_word_is_marked(drawing, annotations):
    assert parse_raw_pdf(CLAUSE + drawing, annotations=annotations).text == "Tenants may ~~not~~ keep pets."


@pytest.mark.parametrize(
    "drawing", ["132 698.5 m 146 698.5 l S", "20 703 m 590 703 l S", "132 697 14 12 re S"]
)
def test_underline_grid_line_and_box_are_not_strike_outs(drawing):
    assert "~" not in parse_raw_pdf(CLAUSE + drawing).text


def test_struck_paragraph_is_one_marked_span():
    clause = ("The tenant pays for all repairs to the roof and walls. " * 5).strip()
    pdf = create_pdf()
    pdf.set_font("helvetica", "S", 10)
    pdf.multi_cell(0, 5, clause, align="L")
    assert parse_pdf(pdf).text == f"~~{clause}~~"


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("500<sup>1</sup> customers", "500^1 customers"),
        ("5<sup>12</sup>, or more", "5^12, or more"),
        ("4.5%<sup>2</sup> growth", "4.5%^2 growth"),
        ("1,200<sup>a</sup> kilns", "1,200^a kilns"),
        ("10<sup>-6</sup> grams", "10^-6 grams"),
        ("40 m<sup>2</sup> floors", "40 m² floors"),
        ("1010<sub>2</sub> bits", "1010_2 bits"),
        ("H<sub>2</sub>O on 21<sup>st</sup> May", "H2O on 21st May"),
        ("sales in 2025.<sup>3</sup> 40 firms", "sales in 2025.^3 40 firms"),
    ],
)
def test_superscripts_and_subscripts_do_not_change_a_figure(html, expected):
    pdf = create_pdf()
    pdf.write_html(f"<p>We counted {html} in the last survey.</p>")
    assert parse_pdf(pdf).text == f"We counted {expected} in the last survey."


@pytest.mark.parametrize("font", ["Symbol", "PrivateUseSymbol", "OpenSymbol"])
def test_symbol_font_gives_units_and_signs(font):
    content = (
        f"BT 72 700 Td /Helvetica 10 Tf (Keep 50 ) Tj /{font} 10 Tf (m) Tj /Helvetica 10 Tf (g at ) Tj "
        f"/{font} 10 Tf (\xa3-) Tj /Helvetica 10 Tf (20 ) Tj /{font} 10 Tf (\xb0) Tj "
        "/Helvetica 10 Tf (C.) Tj ET"
    )
    assert parse_raw_pdf(content).text.replace("μ", "µ") == "Keep 50 µg at ≤−20 °C."


def test_stacked_fraction_is_one_figure():
    content = show_text("Give each child") + show_text("1", 145, 706) + show_text("2", 145, 693)
    assert (
        parse_raw_pdf(content + show_text("tablet a day.", 155)).text == "Give each child 1/2 tablet a day."
    )


def test_footnote_number_is_apart_from_a_following_figure():
    content = "BT /Helvetica 7 Tf 72 704 Td (1) Tj ET " + show_text("250 of them are trials.", 76)
    text = parse_raw_pdf(show_text("Customers", y=750) + content).text
    assert text == "Customers\n\n^1 250 of them are trials."


def test_struck_cell_does_not_split_its_row():
    pdf = create_pdf()
    with pdf.table([("Item", "Price"), ("Kiln", "900"), ("Glaze", "45")], width=24, text_align="LEFT"):
        pass
    pdf.line(105.5, 20.6, 112.5, 20.6)
    assert parse_pdf(pdf).text == "| Item: Kiln | Price: ~~900~~ |\n| Item: Glaze | Price: 45 |"


def test_latin_characters_are_not_decoded_as_symbols():
    assert parse_raw_pdf(show_text("50 mg costs \xa320 at 5 W.")).text == "50 mg costs £20 at 5 W."


@pytest.mark.parametrize("seed", range(3))
def test_words_with_narrow_gaps_and_no_spaces_are_separated(seed):
    sentence = "Borealis builds electric kilns for small potteries in 6 countries since 1998 2,5"
    words = sentence.split()
    random.Random(seed).shuffle(words)
    lines = textwrap.wrap(" ".join(words), 40)
    content = "".join(
        f"BT /Helvetica 10 Tf 72 {700 - 12 * row} Td [({line.replace(' ', ') -125 (')})] TJ ET "
        for row, line in enumerate(lines)
    )
    assert parse_raw_pdf(content).text.split() == words


@pytest.mark.parametrize("is_one_text_object", [True, False])
@pytest.mark.parametrize(
    ("visual_text", "expected"),
    [
        (".اموي 26 ةيونسلا ةزاجإلا ةدم", "مدة الإجازة السنوية 26 يوما."),
        ("םילקש 1,500.5 אוה Borealis Ltd לש ריחמה", "המחיר של Borealis Ltd הוא 1,500.5 שקלים"),
        ("(םוי 30) םולשת", "תשלום (30 יום)"),
        ("The firm is named סרונלא in the register.", "The firm is named אלנורס in the register."),
    ],
)
def test_right_to_left_text_is_in_reading_order(visual_text, expected, is_one_text_object):
    alphabet = "".join(sorted(set(visual_text)))
    codes = [f"{alphabet.index(character) + 65:02x}" for character in visual_text]
    shown = f"<{''.join(codes)}> Tj" if is_one_text_object else " ".join(f"<{code}> Tj" for code in codes)
    assert parse_raw_pdf(f"BT /Mapped 10 Tf 72 700 Td {shown} ET", mapped_alphabet=alphabet).text == expected


def test_accent_drawn_over_a_letter_is_combined_with_it():
    content = "BT /Helvetica 10 Tf 72 700 Td [(Niels M) -110 (\xa8) 444 (oller uses x^n)] TJ ET"
    assert parse_raw_pdf(content).text == "Niels Möller uses x^n"


def test_text_outside_the_page_is_not_stored():
    assert parse_raw_pdf(show_text("Price: $40") + show_text("Old price: $90", 700, 500)).text == "Price: $40"
