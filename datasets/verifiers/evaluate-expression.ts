/** Longer than any sum that a word problem needs, and it bounds the parser's depth. */
const MAX_LENGTH = 500;

/** The value of numbers joined by + - * / and brackets. NaN for any other text. */
export function evaluateArithmetic(text: string): number {
  const tokens = (text.length <= MAX_LENGTH && text.match(/\d+(\.\d+)?|\.\d+|\S/g)) || [];
  let position = 0;
  const accept = (...operators: string[]) => (operators.includes(tokens[position]) ? tokens[position++] : undefined);

  const parseFactor = (): number => {
    if (accept('-')) return -parseFactor();
    if (!accept('(')) return Number(tokens[position++]);
    const value = parseSum();
    return accept(')') ? value : Number.NaN;
  };
  const parseTerm = (): number => {
    let value = parseFactor();
    for (let operator = accept('*', '/'); operator; operator = accept('*', '/'))
      value = operator === '*' ? value * parseFactor() : value / parseFactor();
    return value;
  };
  const parseSum = (): number => {
    let value = parseTerm();
    for (let operator = accept('+', '-'); operator; operator = accept('+', '-'))
      value += operator === '+' ? parseTerm() : -parseTerm();
    return value;
  };
  const value = parseSum();
  return position === tokens.length ? value : Number.NaN;
}
