"""Small words and word order that carry meaning, by kind. Each line holds a pair."""

import pytest

from semcache.semantic.guard import Guard

# These surely ask something else, so no later stage may serve them.
DIFFERENT = {
    "whose": """
        emails I sent last week | emails we sent last week
        how much do I owe | how much do we owe
        tasks for me | tasks for us
        am I on call | are you on call
        my calendar | our calendar
        what is my quota | what is your quota
        what is my address | what is his address
        what is his address | what is her address
        emails I sent | emails they sent
        show our budget | show their budget
        how do I see my calendar | how do I see your calendar
        how do I delete my account | how do I delete their account
        我的订单 | 你的订单
        我的日程 | 我们的日程
        我欠多少钱 | 我们欠多少钱
        他的地址是什么 | 她的地址是什么
    """,
    "direction": """
        show flights between Boston and Denver | show flights between Denver and Boston
        exchange rate between USD and EUR | exchange rate between EUR and USD
        diff between main and release | diff between release and main
        what changed between v1 and v2 | what changed between v2 and v1
        trains between New York and Boston today | today's trains between Boston and New York
        orders between Monday and Friday | orders between Friday and Monday
        how do I convert a string to bytes in Go | Go converting bytes to a string
        shops open until 8 | shops open from 8
        中国向巴西出口什么 | 巴西向中国出口什么
        北京和上海之间的航班 | 上海和北京之间的航班
    """,
    "roles": """
        can a landlord sue a tenant | can a tenant sue a landlord
        does the orders module import inventory | does the inventory module import orders
        functions that call validateCart | functions that validateCart calls
        who manages Alice | who does Alice manage
        employees who manage Victor | employees managed by Victor
        issues blocking PLAT-310 | issues blocked by PLAT-310
        dog bites man | man bites dog
    """,
    "period": """
        revenue last month | revenue in the past month
        sales last year | sales in the last year
        meetings next week | meetings in the next week
        errors last hour | errors over the past hour
        signups last quarter | signups during the last quarter
        bills due next month | bills due within the next month
        tickets due on Friday | tickets due before Friday
        bars open at midnight | bars open at noon
        when was the last meeting | when is the next meeting
        Dublin weather at 7 am Friday | Dublin weather at 7 pm Friday
    """,
    "name": """
        Canon 50mm prime lens | Nikon 50mm prime lens
        Salesforce sync errors | errors in HubSpot sync
    """,
}

NOT_SAME = {
    "whose": """
        Do I have admin access? | Do you have admin access?
        do we have admin access | do you have admin access
        do you have admin access | admin access
        list the open tasks for me | list the open tasks
        any messages for us | any messages
        what is my address | what is the address
        what is our revenue | what is the revenue
        what is your return policy | what is the return policy
        what is their address | what is the address
        emails I sent | emails sent
        what do I owe you | what do you owe me
        emails they sent | emails sent
        how many tickets do I have | how many tickets do we have
        how many tickets do I have | how many tickets are there
        my comments on tickets | comments on my tickets
        status of this order | status of my order
        what is this error | what is an error
        how do we deploy | how do I deploy
        restaurants near me | restaurants near us
        what should I bring | what should we bring
        how to list open tickets | list open tickets
        这个订单是什么状态 | 我的订单是什么状态
        我的地址是什么 | 地址是什么
        你的退货政策 | 退货政策
        你们的地址 | 地址
        我有多少积分 | 有多少积分
        这个订单的状态 | 那个订单的状态
        给我的任务 | 任务
    """,
    "leading name": """
        iPhone not working | Find My iPhone not working
        my iPhone not working | Find My iPhone not working
        Console API quota | Search Console API quota
        show the Console API quota | Search Console API quota
        HN guidelines | Show HN guidelines
        network security | Find My network security
        Ads pricing | Search Ads pricing
        what is Ads pricing | what is Search Ads pricing
        Device setup | Find My Device setup
        Out reviews | Get Out reviews
        Why release date | Tell Me Why release date
        Eat refund policy | Just Eat refund policy
        TV prices | Now TV prices
        Fresh recipes | Hello Fresh recipes
        Saints opening hours | All Saints opening hours
        Video Converter download | Any Video Converter download
        Point firewall rules | Check Point firewall rules
        Follows reviews | It Follows reviews
        Running shoes sizes | On Running shoes sizes
        Smith movies in 2020 | Will Smith movies in 2020
        Scout pricing | Help Me Scout pricing
        Train Your Dragon cast | How To Train Your Dragon cast
        hi, Search Ads pricing | Ads pricing
        please Find My Friends settings | Friends settings
        share the folder | the folder
        report the outage | show the outage
        查找我的iPhone不能用 | iPhone不能用
        搜索广告的价格 | 广告的价格
        显示卡的价格 | 卡的价格
    """,
    "two things or one": """
        list users and groups | list user groups
        show customers and orders | show customer orders
        show customers and orders | show orders of customers
        show customers, orders | show customer orders
        customers with orders | customer orders
        customers with orders | orders of customers
        customers with orders | customers and orders
        customers that have orders | customer orders
        users in groups | user groups
        servers with errors | server errors
        projects with open tasks | open project tasks
        projects with tasks | projects in tasks
        photos with Ann | Ann's photos
        customers who order | customer orders
        managers of projects | manager projects
        list the products and their categories | list the product categories
        show customer names and details | show customer names
        show customer details | show customers
        show order information | show orders
        flights and fares from Oslo | fares for flights from Oslo
        teams as well as members | team members
        sales and tax | sales tax
        research & development costs | development research costs
        hottest day on record | hottest day
        用户和组 | 用户组
        客户和订单 | 客户的订单
        有订单的客户 | 客户的订单
        产品及分类 | 产品分类
        客户姓名和信息 | 客户姓名
    """,
    "direction": """
        difference between v1 and v2 | difference between v2 and v1
        time difference between Tokyo and Oslo | time difference between Oslo and Tokyo
        compare main to release | compare release to main
        stop and start the service | start and stop the service
        USD vs EUR | EUR vs USD
        USD and EUR exchange rate | EUR and USD exchange rate
        diff main and release | diff release and main
        ratio of debt and equity | ratio of equity and debt
        route through Oslo, Bergen and Bodo | route through Bodo, Oslo and Bergen
        flights between Boston and Denver | flights to Boston and Denver
        美元和欧元的汇率 | 欧元和美元的汇率
    """,
    "period": """
        flights to Boston on Wednesday | flights to Boston on a Wednesday
        flights to Boston on Wednesday | flights to Boston any Wednesday
        meetings on Monday | meetings every Monday
        meetings Monday | meetings Mondays
        events on the weekend | events on a weekend
        events on the weekend | events on weekends
        sales in December | sales each December
        sales in the month | sales in a month
        open at night | open all night
        sales last week | sales for the previous week
        上个月的收入 | 过去一个月的收入
        周三的航班 | 每周三的航班
        一个月的销量 | 月销量
    """,
    "phrase changes verb": """
        trains that leave by 9 and arrive in Oslo | trains that leave and arrive in Oslo by 9
        tickets opened by Ann and closed | tickets opened and closed by Ann
        users who signed up in May and cancelled | users who signed up and cancelled in May
        orders placed in March and shipped | orders placed and shipped in March
        orders placed yesterday or shipped | orders placed or shipped yesterday
        orders placed in March but returned | orders placed but returned in March
        orders placed in March, shipped | orders placed, shipped in March
        flights leaving Oslo at 9 arriving in Rome | flights leaving Oslo arriving in Rome at 9
        tickets opened today that were closed | tickets opened that were closed today
        people who live in Oslo and work | people who live and work in Oslo
        orders in May from customers who left | orders from customers who left in May
        staff in Oslo with a manager | staff with a manager in Oslo
        remind Ann tomorrow to call | remind Ann to call tomorrow
        customers in Paris with orders | customers with orders in Paris
        yesterday's orders shipped | orders shipped yesterday
        2020 reviews of movies | reviews of 2020 movies
        cheap hotels and flights | hotels and cheap flights
        cheap hotels and flights | cheap flights and hotels
        hotels in Rome and flights | hotels and flights in Rome
        三月下单并发货的订单 | 下单并三月发货的订单
        昨天创建和关闭的工单 | 创建和昨天关闭的工单
        在北京出生和工作的人 | 出生和在北京工作的人
    """,
    "wider or narrower": """
        population of New York | population of New York City
        sales tax in NY | sales tax in NYC
        minimum wage in New York | minimum wage in NYC
        weather in Washington | weather in Washington DC
        UT tuition | Utah tuition
        Tesla price | TSLA price
        Ann's phone number | Ann's cell phone number
        Ann's emails | Ann's email address
        direct flights to Oslo | nonstop flights to Oslo
        switch the branch | update the branch
        吉林的人口 | 吉林市的人口
    """,
    "modifier moves": """
        which state's capital city is the largest | what is the capital of the largest state
        which customer's order is the largest | what is the order of the largest customer
        which company's office is the biggest | what is the office of the biggest company
        which team's player is the oldest | who is the player of the oldest team
        which team's player is the oldest | what is the player of the oldest team
        which office of a company is the biggest | what is the office of the biggest company
        which customer's order is late | what is the order of the late customer
        the largest state's capital | the state's largest capital
        the largest state's capital | the largest state capital
        the largest state capital | the capital of the largest state
        the newest customer's order | the customer's newest order
        the most popular author's book | the author's most popular book
        the first customer's order | the first order of the customer
        最大的州的首府 | 州的最大的首府
        哪个公司的办公室最大 | 最大的公司的办公室是哪个
        哪个客户的订单最大 | 哪个最大客户的订单
    """,
    "kind of question": """
        这个是什么牌子的耳机 | 什么牌子耳机好
        这个是什么牌子的耳机 | 耳机有什么牌子
        上海还有机票吗？ | 上海是机票吗？
        这是正品吗？ | 这是正品
        这是正品么 | 这是正品
        这是不是正品 | 这是正品
        这是正品吗 | 这有正品吗
        这个贵不贵 | 这个贵
        订单发货了吗 | 订单发货了
        订单发货了吗 | 订单发货吗
        这家酒店怎么样 | 这家酒店
        这家酒店如何 | 这家酒店
        华为手机怎么样 | 华为手机有哪些
        关于杭州景点 | 杭州景点哪个好
        杭州景点有哪些 | 杭州景点哪个好
        什么品牌的拖把 | 什么品牌拖把好
        银行会冻结我的账户吗 | 银行要冻结我的账户
        银行会冻结账户吗 | 银行应该冻结账户吗
        他会辞职吗 | 他辞职吗
        这部电影有什么好听的歌吗？ | 这部电影的歌好听吗
        基金是什么 | 基金有哪些
        什么猫吃鱼 | 猫吃什么鱼
        这是什么歌 | 这是歌
        上海有哪些大学 | 上海大学
        能不能退款 | 退款
        他会游泳 | 他游泳
        猫吃什么 | 猫可以吃什么
        怎么取消订单 | 取消订单
        上海有多少大学 | 上海大学
    """,
}

SAME = """
    how do I reset my router | How can I reset my router, please?
    how do I reset my password | how do you reset your password
    how to reset a password | how do I reset my password
    show me my open tickets | list my open tickets
    Show me the Paris weather | Paris weather
    Find cheap hotels in Rome | cheap hotels in Rome
    list users and groups | show all the users and groups
    orders of customers | customer orders
    names of courses without exams | names of the courses that do not have exams
    schools in the county of Kent | schools in Kent county
    flights between Boston and Denver | show the flights between Boston and Denver
    sales in the last 7 days | sales in the past seven days
    sales in the last month | sales in the past month
    hotels in NYC | hotels in New York City
    AAPL stock price | Apple stock price
    which state is the largest | what is the largest state
    the capital of the largest state | the largest state's capital
    上海有哪些大学 | 上海的大学
    哪位大神能告诉我这是什么字体 | 这是什么字体求大神帮忙
    你好，能告诉我北京天气吗 | 北京天气
    你好，请帮我查一下北京的天气 | 北京天气
    这是正品吗 | 这个是不是正品
    北京明天天气怎么样 | 北京明天的天气
    我的订单是什么状态 | 请问我的订单状态是什么
    什么牌子的耳机好 | 耳机哪个品牌比较好
"""

# One need in other words. What only one text says is no reason for a veto.
LOOSE = """
    I can't work out how to add a second stop to my route | adding more stops in the route planner
    my parcel still hasn't turned up after 3 weeks | where is the package that I ordered
    I lost my phone yesterday and need the app blocked | what to do about a stolen phone
    why is my payment still pending | when will the money that I sent finally go through
    must I register before reading the answers | can guests view all the replies on this site
    deleting my FB account | how do I close my Facebook account for good
    do you charge for transfers | will I pay a fee if I send money
    pros and cons of Rust vs Zig | pros and cons of Zig vs Rust
    hotels in New York | hotels in NYC
    distance between Oslo and Rome | distance between Rome and Oslo
"""


def pairs(lines):
    return [tuple(line.strip().split(" | ")) for line in lines.strip().splitlines()]


def levels(a, b):
    guard = Guard()
    return {guard.compare(a, b).level, guard.compare(b, a).level}


def misjudged(lines, *allowed):
    return [pair for pair in pairs(lines) if not levels(*pair) <= set(allowed)]


@pytest.mark.parametrize("kind", DIFFERENT)
def test_another_request_is_vetoed(kind):
    assert misjudged(DIFFERENT[kind], "different") == []


@pytest.mark.parametrize("kind", NOT_SAME)
def test_a_word_or_an_order_that_may_matter_is_not_passed_over(kind):
    assert misjudged(NOT_SAME[kind], "unsure", "different") == []


def test_plain_rewordings_are_still_the_same():
    assert misjudged(SAME, "same") == []


def test_loose_rewordings_are_left_to_later_stages():
    assert misjudged(LOOSE, "unsure") == []
