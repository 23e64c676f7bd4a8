import type { FieldReader } from './field-reader.js';

/** `X=((32.0+42.0)-35.0)` or `( 76.0 - 25.0 )`, as a person would write it. */
function normalizeEquation(equation: string): string {
  const bare = equation.replace(/^X=|\s|\.0\b/g, '');
  let depth = 0;
  const closesAt = [...bare].findIndex((char) => {
    depth += Number(char === '(') - Number(char === ')');
    return depth === 0;
  });
  return bare.startsWith('(') && closesAt === bare.length - 1 ? bare.slice(1, -1) : bare;
}

function buildWordProblem(parts: (string | undefined)[], equation: unknown, rawSolution: unknown) {
  const solution = typeof rawSolution === 'string' && rawSolution.trim() ? Number(rawSolution) : rawSolution;
  if (!Number.isFinite(solution)) throw new Error('its solution must be a number');
  if (parts.includes(undefined)) throw new Error('its text is missing');
  const steps = typeof equation === 'string' ? `${normalizeEquation(equation)} = ` : '';
  return { prompt: `${parts.join(' ').trim()}\n`, answer: `${steps}${solution}`, reference: String(solution) };
}

/** A record of SVAMP or MultiArith, as they are published. Nothing, if it is neither. */
export function readWordProblem(record: FieldReader) {
  if (record.has('Body') && record.has('Question')) {
    const parts = [record.readText('Body'), record.readText('Question')];
    return buildWordProblem(parts, record.read('Equation'), record.read('Answer'));
  }
  if (!record.has('sQuestion')) return undefined;
  const readFirst = (name: string) => [record.read(name)].flat()[0];
  return buildWordProblem([record.readText('sQuestion')], readFirst('lEquations'), readFirst('lSolutions'));
}
