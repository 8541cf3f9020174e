"""The guard's verdicts, by kind of difference. Each line holds a pair."""

import pytest

from semcache.semantic.guard import compare, rewrite, terms
from semcache.semantic.models.reordering import worst_move

SAME = {
    "filler": """
        I'd be grateful if you could list open invoices | open invoices
        hello! I was just wondering what the refund policy is | refund policy
        how do I reset my password | how do you reset your password
        my meetings tomorrow | what meetings do I have tomorrow
        不好意思，请问洗手间在哪 | 卫生间在哪里
        Could you please tell me the weather in Oslo? | weather in Oslo
        hi, I'd like to see my invoice, thanks | show my invoice
        list open tickets | find all the open tickets
        where is the nearest pharmacy | closest drugstore
        how much does a passport cost | passport price
        请问北京明天的天气怎么样？ | 北京明天天气如何
        麻烦帮我查一下订单状态吧 | 订单的状态
    """,
    "inflection": """
        installing packages | install a package
        companies with subsidiaries | company with a subsidiary
        books for children | book for a child
    """,
    "order": """
        Italian restaurants in Boston | Boston Italian restaurants
        怎么办理护照 | 护照如何办理
        flights from Oslo to Rome | flights to Rome from Oslo
        Oslo to Rome flights | flights from Oslo to Rome
        Oslo weather tomorrow | tomorrow's weather in Oslo
        how do I reset my password | steps to reset my password
        in Terraform, how do I import a bucket | how do I import a bucket in Terraform
        明天北京天气 | 北京明天天气
        怎么重置密码 | 密码如何重置
        从北京到上海的机票 | 北京到上海的飞机票
    """,
    "synonym": """
        difference between TCP and UDP | TCP vs UDP
        my card was declined | my card was rejected
        salt & pepper shakers | salt and pepper shakers
        weather in São Paulo | weather in Sao Paulo
        apple stock price | Apple stock price
        delete the folder | remove the directory
        cheap hotels near the beach | inexpensive hotels close to the beach
        how many users are there | count the users
        team with the largest budget | team with the highest budget
        turn off notifications | disable notifications
    """,
    "abbreviation": """
        k8s docs | Kubernetes documentation
        hotels in NYC | hotels in New York City
        why doesn't it start | why does it not start
        US inflation rate | United States inflation rate
    """,
    "quantity": """
        status of order no 12 | status of order 12
        top twenty-five songs | top 25 songs
        orders over $1,500 | orders above one thousand five hundred dollars
        convert 5km to miles | how many miles are in five kilometres
        events on March 5th | events on 5 March
        trains at 3pm | trains at 15:00
        status of order #12 | status of order number 12
        二十五公里是多少英里 | 25千米是多少英里
    """,
    "spoken decimals": """
        notes for version one point two point three | notes for version 1.2.3
        python three point eleven changes | python 3.11 changes
        the value three point one four | the value 3.14
        cities over one point five million | cities over 1,500,000
    """,
    "code": """
        SELECT name  FROM users; | SELECT name FROM users
        please explain items[1:] | explain items[1:]
        what does f(a, b) return | what does f(a,b) return?
        select a flight from Oslo | choose a flight from Oslo
    """,
    "no rules": """
        Hola, qué tal el clima | hola qué tal el clima
        Quel temps fait-il à Paris ? | quel temps fait-il à  paris
        Погода в Москве | погода в москве!
    """,
}

DIFFERENT = {
    "number_differs": """
        revenue in 2024 | revenue in 2025
        Python 3.1 release notes | Python 3.10 release notes
        is -5 cold | is 5 cold
        top five songs | top songs
        room two five | room seven
        三个人的房间 | 四个人的房间
        le prix de 2 billets | le prix de 3 billets
    """,
    "identifier_differs": """
        explain a[1:] | explain a[:1]
        what does len(items) do | what does len(item) do
        explain x = price | explain x = cost
        select name from user | select name from users
        run SELECT cost FROM parts | run SELECT price FROM parts
        DESCRIBE country | DESCRIBE countries
        pip install request | pip install requests
        rm -r logs | rm -r log
        blood type O- donors | blood type O+ donors
        status of ORD-1234 | status of ORD-1243
        read /etc/App.conf | read /etc/app.conf
        sorting in C# | sorting in C++
        git push --force | git push
        integral of x² | integral of x2
        find "Error" in the logs | find "error" in the logs
    """,
    "symbol_differs": """
        the ?? operator | the ?. operator
        javascript operator ?? | javascript operator
        rust &self methods | rust self methods
        bash && operator | bash & operator
        python // operator | python / operator
        css :hover style | css hover style
        js ...args | js args
        ruby empty? method | ruby empty method
        Rust vec! | Rust vec
        rust 'static str | rust static str
        missing ; error | missing , error
        python (1,) type | python (1) type
        git diff main..topic | git diff main...topic
        what is 2 ^ 3 | what is 2 * 3
        what is 5! | what is 5
        (1 + 2) * 3 | 1 + 2 * 3
    """,
    "unit_differs": """
        5 miles in meters | 5 feet in meters
        a file of 10 MB | a file of 10 Mb
        a ladder of 6' | a ladder of 6"
    """,
    "time_differs": """
        weather today | weather tomorrow
        sales last week | sales next week
        trains at 3am | trains at 3pm
        did it rain on Monday | will it rain on Monday
        北京今天天气 | 北京明天天气
    """,
    "negation_differs": """
        hotels with parking | hotels without parking
        orders that shipped | orders that haven't shipped
        locked accounts | unlocked accounts
        含糖的饮料 | 不含糖的饮料
    """,
    "opposites": """
        can I take aspirin | should I take aspirin
        Acme revenue | Acme profit
        highest salary | lowest salary
        westbound trains | eastbound trains
        the current plan | the previous plan
        are dogs allowed | are dogs prohibited
        enable the alarm | turn off the alarm
        when was it built | where was it built
        怎么开启蓝牙 | 怎么关闭蓝牙
    """,
    "roles_differ": """
        flights from Oslo to Rome | flights from Rome to Oslo
        flights to Rome | flights from Rome
        convert string to list | convert list to string
        did Acme buy Globex | did Globex buy Acme
        orders over 50 | orders under 50
        2 adults and 3 children | 3 adults and 2 children
        the manager's assistant | the manager of the assistant
        Ann wrote the book and Bo edited the film in Oslo | Ann edited the book, Bo wrote the film
        北京到上海的机票 | 上海到北京的机票
    """,
    "name_differs": """
        flights to austria | flights to australia
        weather in Austria | weather in Australia
        GOOG stock price | GOOGL stock price
        北京天气 | 南京天气
    """,
}

# No veto is owed, but the guard must not vouch for these.
NOT_SAME = """
    version one point two point three | version 1.5
    release two point one point one | release 2.2
    8 gb ram 256 gb storage | 256 gb ram 8 gb storage
    display cabinets | cabinets
    check valves for sale | valves for sale
    get well cards | well cards
    show tunes | tunes
    hi vis jackets | vis jackets
    看书的好处 | 书的好处
    No, quiero cancelar el pedido | No quiero cancelar el pedido
    нет, отправлять заказ | нет отправлять заказ
    no, refunds are allowed | no refunds are allowed
    不，要退款 | 不要退款
    what state is the largest in population | what is the population of the largest state
    which river is the longest in length | the length of the longest river
    am flights to Oslo | flights to Oslo
    这款耳机怎么用 | 这款耳机怎么样
    瑜伽是什么 | 瑜伽怎么样
    hotels with no 5 star rating | hotels with 5 star rating
    what uses redis | what redis uses
    what is the matrix | what is a matrix
    上海有哪些大学 | 上海有几个大学
    light blue paint | blue light paint
    sugar free gum | free sugar gum
    new york london flights | london new york flights
    what do pandas eat | what eats pandas
    what depends on numpy | what does numpy depend on
    Holly was musically influenced by Elton | Elton was influenced by Holly musically
    only Ann approved invoices | Ann only approved invoices
    sort by price and rating | sort by rating and price
    cats and dogs or fish | cats or dogs and fish
    is Mars bigger than Venus | is Mars higher than Venus
    photos of Ann | photos for Ann
    table for 8 | table at 8
    was the shop open on Monday | is the shop open on Monday
    cancel orders | cancelled orders
    thank you card ideas | card ideas
    Love Actually cast | Love cast
    Hey Jude chords | Jude chords
    current account fees | account fees
    translate please to German | translate thanks to German
    bus do Warszawy | bus Warszawy
    订单发货了吗 | 订单会发货吗
    我的订单 | 所有订单
    哪些模块依赖支付模块 | 支付模块依赖哪些模块
    company credit card | credit card company
    chocolate milk recipe | milk chocolate recipe
    dog bites man in the park | man bites dog in the park
    old photos of cars | photos of old cars
    cheap hotels near expensive shops | expensive hotels near cheap shops
    who manages Alice | who does Alice manage
    who called Bob | who did Bob call
    does Acme own Globex | is Acme owned by Globex
    firms that own shares of Acme | firms that Acme owns shares of
    users that follow admins | users that admins follow
    who is the CEO of Acme | who was the CEO of Acme
    who owns Acme | who owned Acme
    is it raining | will it rain
    current weather in Oslo | weather forecast for Oslo
    how does a VPN work | does a VPN work
    how do I cancel my order | can I cancel my order
    show my tickets | show all tickets
    my open tickets | open tickets
    list current employees | list employees
    the largest lake in Peru | the highest lake in Peru
    how much sugar is in cola | price of sugar in cola
    books by Orwell | books about Orwell
    books for children | books about children
    flights to Spain | flights in Spain
    weather in 3 days | weather for 3 days
    tasks due by Friday | tasks due on Friday
    cats and dogs | cats or dogs
    paid and not shipped | shipped and not paid
    from Monday to Friday | from Friday to Monday
    what is 10 - 3 | what is 3 - 10
    what is 10 / 2 | what is 2 / 10
    10 divided by 2 | 2 divided by 10
    usd to eur | eur to usd
    translate hello from english to french | translate hello from french to english
    boston denver flights | flights from denver to boston
    foods with vitamin A | foods with vitamin
    tell us about taxes | tell US about taxes
    IT jobs | jobs
    news about the plane | news about the plan
    the universe | the university
    how to replace windows | how to replace a window
    display settings | search settings
    return policy | policy
    turn wifi on | turn wifi off
    split the line by ; | split the line by ,
    uses of the class Logger | uses of the class logger
    albums by The Who | albums
    is Alice taller than Bob | is Bob taller than Alice
    emails sent to me | emails sent by me
    tickets assigned to me | tickets assigned to you
    what is his address | what is her address
    牛奶的价格 | 奶牛的价格
    附近的酒吧 | 附近的酒
    谁调用了init | init调用了谁
    我邀请经理 | 经理邀请我
    美元兑人民币汇率 | 人民币兑美元汇率
    猫吃鱼吗 | 鱼吃猫吗
    宿州天气 | 泰州天气
"""

UNSURE = {
    "scope_differs": """
        users with all permissions | users with any permissions
        did all tests pass | did some tests pass
        what is my IP address | what is an IP address
        what is the humidity | is it humid
        what is a cookie | what is in a cookie
        what is Python | what is Python for
        customers who also bought milk | customers who bought milk
        orders being shipped | orders shipped
    """,
    "form_differs": """
        the largest city in Peru | the largest cities in Peru
        price of Acme | price of acmes
        glasses near me | glass near me
        synonyms for big | synonyms for large
        docker image size | docker photo size
        search "red shoes" | search red shoes
    """,
    "case_differs": """
        SAT results | sat results
        Polish furniture | polish furniture
        CO levels | Co levels
        java Long max value | java long max value
    """,
    "words_differ": """
        hotels in Rome | quiet hotels in Rome
        how do I end my plan | how do I cancel my plan
        unpaid bills | bills that are not settled
        students with at least one pet | students who keep a pet
    """,
    "no_rules": """
        on a mangé le poulet | a mangé le poulet
        ich denke an die Reise | ich denke die Reise
        me gusta el café | gusta el café
        billige Wohnung Berlin | Berlin billige Wohnung
        東京の天気は | 東京の天気
        погода в Москве | в Москве погода
        मौसम कल | मौसम काल
        weather in Paris | 巴黎天气
    """,
}


def pairs(lines):
    return [tuple(line.strip().split(" | ")) for line in lines.strip().splitlines()]


def labelled(groups):
    return [(label, a, b) for label, lines in groups.items() for a, b in pairs(lines)]


def verdicts(a, b):
    return {(verdict.level, verdict.reason) for verdict in (compare(a, b), compare(b, a))}


@pytest.mark.parametrize(("kind", "a", "b"), labelled(SAME))
def test_rewordings_are_the_same(kind, a, b):
    assert verdicts(a, b) == {("same", "equivalent")}


@pytest.mark.parametrize(("reason", "a", "b"), labelled(DIFFERENT))
def test_look_alikes_are_vetoed(reason, a, b):
    assert verdicts(a, b) == {("different", reason)}


@pytest.mark.parametrize(("a", "b"), pairs(NOT_SAME))
def test_subtle_look_alikes_are_never_the_same(a, b):
    assert "same" not in {level for level, _ in verdicts(a, b)}


@pytest.mark.parametrize(("reason", "a", "b"), labelled(UNSURE))
def test_other_differences_are_left_to_later_stages(reason, a, b):
    assert verdicts(a, b) == {("unsure", reason)}


@pytest.mark.parametrize(
    ("a", "b", "move"),
    [
        ("born in Oslo in 1923", "born in 1923 in Oslo", None),
        ("born in Oslo in Norway", "born in Norway in Oslo", "trade"),
        ("the host was Ann Lee", "Ann Lee was the host", "lone word"),
        ("a b " * 200, "b a " * 200, "trade"),
    ],
)
def test_only_some_swaps_are_trades(a, b, move):
    assert worst_move(a, b) == move


@pytest.mark.parametrize(
    ("a", "b", "level"),
    [
        ("if a:\n  b()\nc()", "if a:\n  b()\n  c()", "different"),
        ("server:\n  port: 1\nhost: a", "server:\n  port: 1\n  host: a", "different"),
        ("x = 1 # old\ny = 2", "x = 1 # old y = 2", "different"),
        ("select a from t where b = 'x  y'", "select a from t where b = 'x y'", "different"),
        ("SELECT a\n  FROM t", "SELECT a FROM t", "same"),
        ("hotels in\n  Rome", "hotels in Rome", "same"),
    ],
)
def test_layout_counts_only_in_code(a, b, level):
    assert compare(a, b).level == compare(b, a).level == level


def test_an_unsure_verdict_lists_every_doubt():
    verdict = compare("chocolate milk", "cheap milk chocolate")
    assert (verdict.reason, verdict.doubts) == ("words_differ", {"words_differ", "order_differs"})
    assert compare("weather in Paris", "巴黎天气").doubts == {"no_rules"}


def test_the_detail_names_what_differs():
    assert compare("revenue in 2024", "revenue in 2025").detail == "2024 and 2025 differ"
    assert compare("hotels in Rome", "quiet hotels in Rome").detail == "only one has quiet"


def test_terms_are_canonical_content_words_in_order():
    assert terms("Please show me two inexpensive hotels in Oslo") == ("2", "cheap", "hotel", "oslo")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Could you find me five inexpensive hotels in NYC?", "5 cheap hotel new york city"),
        ("请问北京明天的天气怎么样？", "北京明天天气"),
        ("Quel temps fait-il à Paris ?", "Quel temps fait-il à Paris"),
        ("please", "please"),
    ],
)
def test_rewrite_keeps_the_content_in_order(text, expected):
    assert rewrite(text) == expected
