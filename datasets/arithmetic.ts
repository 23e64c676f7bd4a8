/** Longer than any sum that a word problem needs, and it bounds the parser's depth. */
const MAX_LENGTH = 500;

/** The value of numbers joined by + - * / and brackets. NaN for any other text. */
export function evaluateArithmetic(text: string): number {
  const tokens = (text.length <= MAX_LENGTH && text.match(/\d+(\.\d+)?|\.\d+|\S/g)) || [];
  let next = 0;
  const take = (...signs: string[]) => (signs.includes(tokens[next]) ? tokens[next++] : undefined);

  const factor = (): number => {
    if (take('-')) return -factor();
    if (!take('(')) return Number(tokens[next++]);
    const value = sum();
    return take(')') ? value : Number.NaN;
  };
  const term = (): number => {
    let value = factor();
    for (let sign = take('*', '/'); sign; sign = take('*', '/'))
      value = sign === '*' ? value * factor() : value / factor();
    return value;
  };
  const sum = (): number => {
    let value = term();
    for (let sign = take('+', '-'); sign; sign = take('+', '-')) value += sign === '+' ? term() : -term();
    return value;
  };
  const value = sum();
  return next === tokens.length ? value : Number.NaN;
}
