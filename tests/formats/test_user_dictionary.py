"""The file formats of user dictionaries."""

import pytest

import corpusflow
from corpusflow.errors import InputError, UsageError
from corpusflow.formats.user_dictionary import read_dictionary, was_misread_as_word_list
from tests.harness.jobs import write_file

KUROMOJI = (
    "# 社内用語\n"
    "そらまめ便,そらまめ便,ソラマメビン,カスタム名詞\n"
    "#南口,南 口,ミナミ グチ,カスタム名詞\n"
    "北口駐輪場,北口 駐輪場,キタグチ チュウリンジョウ,カスタム名詞 # 分ける\n"
)
JANOME = "そらまめ便,カスタム名詞,ソラマメビン\nソラマメ,食品,ソラマメ\n"
IPADIC = "ググっ,1,1,500,動詞,自立,*,*,五段・ラ行,連用タ接続,ググる,ググッ,ググッ\n"
UNIDIC = (
    '"ググっ",,,,動詞,一般,*,*,五段-ラ行,連用形-促音便,ググル,ぐぐる,ググっ,ググッ,ググる,ググル,和,*,*,*,*\n'
)
JUMAN = "ググっ,0,0,0,動詞,*,子音動詞ラ行,タ形,ググる,ぐぐっ,*\n"
SUDACHI = (
    "ググる,-1,-1,9,ググる,動詞,一般,*,*,五段-ラ行,終止形-一般,ググル,ググる,*,A,*,*,*\r\n"
    "ググっ,1,1,9,ググ\\u3063,動詞,一般,*,*,五段-ラ行,連用形-促音便,ググッ,ググる,0,A,*,*,*\r\n"
)

INFLECTED_ENTRY = ("ググっ", ["ググっ"], ["ググる"])
UNSPLIT_ENTRY = ("そらまめ便", ["そらまめ便"], [""])
SPLIT_ENTRY = ("北口駐輪場", ["北口", "駐輪場"], ["", ""])

parametrize_file_name = pytest.mark.parametrize("file_name", ["user.txt", "user.csv"])
parametrize_delimiter = pytest.mark.parametrize("delimiter", [",", ";", "\t"])


@pytest.fixture
def read_entries(tmp_path):
    def read(content, file_name="user.txt", **options):
        return read_dictionary(str(write_file(tmp_path / file_name, content)), **options)

    return read


@parametrize_file_name
@parametrize_delimiter
@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (KUROMOJI, [UNSPLIT_ENTRY, SPLIT_ENTRY]),
        (JANOME, [UNSPLIT_ENTRY, ("ソラマメ", ["ソラマメ"], [""])]),
        ("そらまめ便,カスタム名詞,ソラマメビン\n" + IPADIC, [UNSPLIT_ENTRY, INFLECTED_ENTRY]),
        (IPADIC, [INFLECTED_ENTRY]),
        (UNIDIC, [INFLECTED_ENTRY]),
        (JUMAN, [INFLECTED_ENTRY]),
        (SUDACHI, [INFLECTED_ENTRY]),
        ("ググっ,ググる,\n北口駐輪場,,北口 駐輪場\n,,\n", [INFLECTED_ENTRY, SPLIT_ENTRY]),
        ('"ググっ","ググる"\n"そらまめ便",""\n', [INFLECTED_ENTRY, UNSPLIT_ENTRY]),
    ],
    ids=["kuromoji", "janome", "lindera", "ipadic", "unidic", "juman", "sudachi", "plain", "quoted"],
)
def test_format_is_recognised_by_content(read_entries, file_name, delimiter, content, expected):
    assert read_entries(content.replace(",", delimiter), file_name) == expected


@parametrize_delimiter
@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("\ufeff表層形,左文脈ID,右文脈ID,コスト,品詞\n" + IPADIC, [INFLECTED_ENTRY]),
        ("名称,左,右,重み,種類\n" + SUDACHI, [INFLECTED_ENTRY]),
        ("単語,分割,読み,品詞\n" + KUROMOJI, [UNSPLIT_ENTRY, SPLIT_ENTRY]),
        ("surface,part_of_speech,reading\nそらまめ便,カスタム名詞,ソラマメビン\n", [UNSPLIT_ENTRY]),
        (
            "原形,左,右,コスト,表層形\nググる,1,1,9,ググっ\n*,1,1,9,そらまめ便\n",
            [INFLECTED_ENTRY, UNSPLIT_ENTRY],
        ),
        ("表層形,左,右,コスト,品詞,原形\nググっ,1,1,9,動詞,ググる\n", [INFLECTED_ENTRY]),
        ("surface,left,right,cost,pos,,,,,,,lemma\n" + UNIDIC, [INFLECTED_ENTRY]),
        ("Word,Lemma\nググっ,ググる\n", [INFLECTED_ENTRY]),
        ("単語,読み\nそらまめ便,ソラマメビン\n", [UNSPLIT_ENTRY]),
        ("ID,原形,表層形,備考\n1,ググる,ググっ,新語\n", [INFLECTED_ENTRY]),
    ],
)
def test_header_row_is_not_an_entry_and_names_the_columns(read_entries, delimiter, content, expected):
    assert read_entries(content.replace(",", delimiter), "user.csv") == expected


def test_second_csv_column_may_be_a_split_or_a_part_of_speech(read_entries):
    assert read_entries("そらまめ便,固有名詞\n北口駐輪場,北口 駐輪場\n") == [UNSPLIT_ENTRY, SPLIT_ENTRY]


@pytest.mark.parametrize(
    "words",
    [["1,000,000"], ["雨,のち,晴れ", "猫"], ["Hello, world"], ["#猫", "#"], ["word", "lemma"], ['5"']],
)
def test_plain_words_are_not_taken_for_csv_comments_or_headers(read_entries, words):
    assert [entry.word for entry in read_entries("\n".join(words))] == words


def test_spreadsheet_quotes_are_removed(read_entries):
    assert read_entries('"あ,""い"""\t愛\n') == [('あ,"い"', ['あ,"い"'], ["愛"])]


def test_word_with_spaces_is_one_token_if_the_model_allows_it(read_entries):
    entries = read_entries("học sinh,học sinh,x,N\nhọc bài mới,học bài mới,x,V\n", allows_spaces=True)
    assert [entry.tokens for entry in entries] == [["học sinh"], ["học bài mới"]]


def test_kuromoji_split_overrides_the_model(tmp_path):
    dictionary = write_file(tmp_path / "user.txt", KUROMOJI)
    tokens = corpusflow.load("ja-fast", dictionary=dictionary).tokens("そらまめ便と北口駐輪場")
    assert tokens == ["そらまめ便", "と", "北口", "駐輪場"]


@pytest.mark.parametrize("encoding", ["cp932", "euc_jp", "utf-16"])
def test_other_encoding_must_be_named(read_entries, encoding):
    assert read_entries(IPADIC.encode(encoding), encoding=encoding) == [INFLECTED_ENTRY]
    with pytest.raises(InputError, match=r"user\.txt, line 1: the file is not UTF-8.*`dictionary_encoding`"):
        read_entries(IPADIC.encode(encoding))


def test_unknown_encoding_is_a_usage_error(read_entries):
    with pytest.raises(UsageError, match=r"`dictionary_encoding`.*'shift-jys'"):
        read_entries(IPADIC, encoding="shift-jys")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("猫\n駐輪場\t\t駐 車場", "line 2: the tokens of the split '駐 車場'"),
        ("駐輪場\t自転車\t駐輪 場", "a lemma for each of the 2"),
        ("a\tb\tc\td", "line 1: expected a word"),
        ("\t猫", "line 1: expected a word"),
        (KUROMOJI + "駐輪場,駐 車場,チュウ シャジョウ,名詞", "line 5: expected a row of"),
        ("駐輪場,駐 車場,チュウ シャジョウ,名詞", "line 1: expected a word"),
        (IPADIC + "猫", "line 2: expected a row of"),
        (JANOME + '"猫,名詞,ネコ', "line 3: the quotes"),
        ("word\n".encode("utf-16-le"), "not UTF-8"),
        ("猫" * 10_001, "more than 10,000 characters"),
    ],
    ids=range(10),
)
def test_invalid_dictionary_is_rejected_with_its_cause(read_entries, content, message):
    with pytest.raises(InputError, match=message):
        read_entries(content)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (KUROMOJI, True),
        (JANOME, True),
        ("word\tlemma\nググっ\tググる\n", True),
        (IPADIC, False),
        ('ググっ\tググる\nNew York\n"あ,い"\t愛\n1,000\n', False),
    ],
)
def test_files_that_a_word_list_reader_misreads_are_identified(tmp_path, content, expected):
    assert was_misread_as_word_list(str(write_file(tmp_path / "user.txt", content))) is expected
