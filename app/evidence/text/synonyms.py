"""Groups of domain-independent synonyms for query expansion."""

from app.evidence.text.tokenizer import tokenize_text

_SYNONYM_GROUPS = """
    remove delete drop erase wipe discard
    create make build generate made built
    show display see view shown seen
    change modify alter edit
    check test verify
    start begin launch began begun
    stop terminate halt kill abort cancel
    end finish expire
    get obtain retrieve
    find locate found
    choose select pick chose chosen
    allow permit let
    forbid prohibit ban forbidden
    prevent avoid
    keep retain preserve kept
    hold contain store held
    fix repair
    recover restore
    combine merge
    undo revert reverse
    enable activate
    disable deactivate
    skip bypass omit
    raise increase
    reduce decrease lower
    mandatory required compulsory
    whole entire
    big large
    fast quick
    maximum limit max
    buy purchase acquire bought
    cost price fee
    pay spend paid spent
    employee staff worker headcount
    company firm
    customer client
    revenue sales turnover
    profit earnings
    holiday vacation
    goal aim
    give grant gave given
    send submit sent
    tell notify inform told
    approve authorize authorise
    reject refuse deny
    override overrule
    hire recruit
    quit resign exit
    salary wage
    refund reimburse
    supplier vendor
    contract agreement
    sick ill illness
    error mistake
    problem issue trouble
    advantage benefit
    disadvantage drawback
    latest newest recent
    computer machine
    folder directory dir
    configuration config
    repository repo
    argument arg
    dictionary dict
    integer int
    licence license
    organisation organization
    colour color
    behaviour behavior
    centre center
    run execute ran
    write wrote written
    take took taken
    sell sold
    win won
    lose lost
    grow grew grown growth
    rise rose risen
    fall fell fallen
    break broke broken
    hide hid hidden
    child children
    person people
    index indices
    matrix matrices
    analysis analyses
    criterion criteria
    创建 制作 建立 生成 新建
    删除 移除 卸载 清除
    查看 显示 列出
    设置 配置 设定
    修改 更改 改变 变更
    查找 搜索 寻找
    运行 执行
    停止 终止 结束
    保存 存储 存放
    添加 增加
    更新 升级
    允许 准许
    购买 采购
    销售 出售 售卖
    价格 费用 售价
    员工 职工 雇员
    公司 企业
    收入 营收
    用户 使用者
    账户 账号 帐户 帐号
    密码 口令
    错误 缺陷 故障
    原因 理由
    规定 要求
    批准 审批
    工资 薪酬 薪资
    合同 协议
    成立 创立 创办
    开启 启用 打开
    关闭 禁用 停用
    恢复 还原
    检查 检测 验证
    复制 拷贝
    默认 缺省
    电脑 计算机
"""
SYNONYMS = {term: group for group in map(tokenize_text, _SYNONYM_GROUPS.splitlines()) for term in group}
