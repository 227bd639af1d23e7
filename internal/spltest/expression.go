package spltest

import (
	"regexp"
	"slices"
	"strings"
)

// expr is a compiled eval expression.
type expr func(Row) value

var token = regexp.MustCompile(`^(?s:"(?:[^"\\]|\\.)*"|'[^']*'|\d+(?:\.\d+)?|[A-Za-z_]\w*|[=!<>]=|[-+*/.,()=<>])`)

type parser struct {
	*Splunk
	words
}

func (s *Splunk) expression(text string) expr {
	p := &parser{Splunk: s}
	for text = strings.TrimSpace(text); text != ""; {
		t := token.FindString(text)
		if t == "" {
			refuse("unknown syntax at %q", text)
		}
		p.words, text = append(p.words, t), strings.TrimSpace(text[len(t):])
	}
	e := p.or()
	p.end()
	return e
}

// operator takes the next token if it is one of those given, in the same letter case.
func (p *parser) operator(among ...string) string {
	if p.more() && slices.Contains(among, p.words[0]) {
		return p.next()
	}
	return ""
}

func (p *parser) expect(t string) {
	if p.operator(t) == "" {
		refuse("expected %q at %q", t, strings.Join(p.words, " "))
	}
}

func (p *parser) or() expr  { return p.logic("OR", p.and) }
func (p *parser) and() expr { return p.logic("AND", p.not) }

// logic has three values: a null operand makes the result null unless the other decides it.
func (p *parser) logic(operator string, operand func() expr) expr {
	operands := []expr{operand()}
	for p.operator(operator) != "" {
		operands = append(operands, operand())
	}
	if len(operands) == 1 {
		return operands[0]
	}
	deciding := operator == "OR"
	return func(r Row) value {
		result := boolValue(!deciding)
		for _, e := range operands {
			if v := e(r); v.null() {
				result = v
			} else if v.isTrue() == deciding {
				return v
			}
		}
		return result
	}
}

func (p *parser) not() expr {
	if p.operator("NOT") == "" {
		return p.comparison()
	}
	e := p.not()
	return func(r Row) value {
		v := e(r)
		if v.null() {
			refuse("NOT of a null")
		}
		return boolValue(!v.isTrue())
	}
}

func (p *parser) comparison() expr {
	left := p.sum()
	operator := p.operator("=", "==", "!=", "<", "<=", ">", ">=")
	if operator == "" {
		return left
	}
	right := p.sum()
	return func(r Row) value { return compare(operator, left(r), right(r)) }
}

func (p *parser) sum() expr     { return p.chain(p.product, "+", "-", ".") }
func (p *parser) product() expr { return p.chain(p.primary, "*", "/") }

func (p *parser) chain(operand func() expr, operators ...string) expr {
	e, previous := operand(), ""
	for operator := p.operator(operators...); operator != ""; operator = p.operator(operators...) {
		if previous != "" && (previous == ".") != (operator == ".") {
			refuse("concatenation and arithmetic need parentheses between them")
		}
		left, right := e, operand()
		e, previous = func(r Row) value { return calculate(operator, left(r), right(r)) }, operator
	}
	return e
}

func (p *parser) primary() expr {
	t := p.next()
	switch {
	case t == "(":
		e := p.or()
		p.expect(")")
		return e
	case t == "-":
		e := p.primary()
		return func(r Row) value { return calculate("-", numberValue(0), e(r)) }
	case t[0] == '"':
		return constant(textValue(unquote(t)))
	case t[0] >= '0' && t[0] <= '9':
		return constant(value{numberKind, []string{t}})
	case t[0] == '\'':
		t = t[1 : len(t)-1]
	case !fieldName.MatchString(t) || slices.Contains([]string{"AND", "OR", "NOT", "XOR", "LIKE", "IN"}, strings.ToUpper(t)) && p.peek() != "(":
		refuse("unexpected %q", t)
	case p.operator("(") != "":
		return p.call(t)
	}
	return func(r Row) value { return value{items: r[t]} }
}

func constant(v value) expr { return func(Row) value { return v } }

func (p *parser) call(name string) expr {
	if name == "mvmap" {
		return p.mvmap()
	}
	var args []expr
	for p.operator(")") == "" {
		if len(args) > 0 {
			p.expect(",")
		}
		args = append(args, p.or())
	}
	return p.function(name, args)
}

// mvmap evaluates an expression with the field set to each of its values in turn.
func (p *parser) mvmap() expr {
	name := field(strings.Trim(p.next(), "'"))
	p.expect(",")
	each := p.or()
	p.expect(")")
	return func(r Row) value {
		var out value
		items := r[name]
		for i := range items {
			r[name] = items[i : i+1]
			out.items = append(out.items, each(r).items...)
		}
		r.set(name, items)
		return out
	}
}
