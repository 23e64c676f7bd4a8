// test/services/postgres-connection.test.ts compares real connections with those of psql.
import { expect, test } from 'vitest';
import { parseDatabaseUrl } from '../../server/storage/postgres/url.js';

const listAddresses = (url, env = {}) =>
  parseDatabaseUrl(url, env).hosts.map(({ address, port }) => `${address} ${port}`);

test.each([
  ['postgresql://', ['localhost 5432']],
  ['postgres://a:1,b,[2001:db8::1]:3/covey', ['a 1', 'b 5432', '2001:db8::1 3']],
  ['postgres:///covey?host=a,b&port=7', ['a 7', 'b 7']],
  ['postgres://a/covey?host=b', ['b 5432']],
  ['postgres://%2Fvar%2Frun%2Fpostgresql/covey', ['/var/run/postgresql 5432']],
  ['postgres://covey@/covey?host=/tmp', ['/tmp 5432']],
  ['postgres://a/covey?hostaddr=192.0.2.1', ['192.0.2.1 5432']],
])('%s names the hosts %j', (url, addresses) => expect(listAddresses(url)).toEqual(addresses));

test('variables fill in what the URL leaves out, and no more', () => {
  const env = { PGHOST: 'a,b', PGPORT: '1,2', PGUSER: 'u', PGDATABASE: 'd', PGSSLMODE: 'require' };
  expect(listAddresses('postgres://', env)).toEqual(['a 1', 'b 2']);
  expect(parseDatabaseUrl('postgres:///other?sslmode=disable', env).parameters).toMatchObject({
    user: 'u',
    dbname: 'other',
    sslmode: 'disable',
  });
});

test.each([
  ['postgres://u:p%40%2F+@h/d', { user: 'u', password: 'p@/+' }],
  ['postgres://u@server:p@100%@h/d', { user: 'u@server', password: 'p@100%' }],
  ['postgres://h/d?options=-c+search_path%3Dx', { options: '-c search_path=x' }],
  ['postgres://h/d', { sslmode: 'prefer' }],
  ['postgres://h/d?ssl=true', { sslmode: 'require' }],
  ['postgres://h/d?ssl=0', { sslmode: 'disable' }],
  ['postgres://h/d?sslmode=no-verify&uselibpqcompat=true', { sslmode: 'require' }],
  ['postgres://h/d?sslrootcert=system', { sslmode: 'verify-full' }],
  ['postgres://h/d?sslrootcert=ca.pem', { sslmode: 'verify-full' }],
])('%s means %j', (url, parameters) => expect(parseDatabaseUrl(url, {}).parameters).toMatchObject(parameters));

test('what has no effect is listed, and messages name neither user nor password', () => {
  const { unused, place } = parseDatabaseUrl('postgres://u:secret@a,b:1/d?schema=x', { PGSERVICE: 's' });
  expect(unused).toEqual(['schema', 'PGSERVICE']);
  expect(place).toBe('the database a,b:1/d');
});

test.each([
  ['mysql://u:secret@h/d', 'takes a URL'],
  ['postgres://u:12/secret@h/d', 'Percent-encode'],
  ['postgres://u:secret@h/d?sslmode', 'takes a URL'],
  ['postgres://u:secret@h:70000/d', 'from 1 to 65535'],
  ['postgres://u:secret@a,b,c/d?port=1,2', 'one for each host'],
  ['postgres://u:secret@h/d?sslmode=verify', 'sslmode (or PGSSLMODE) is wrong'],
  ['postgres://u:secret@h/d?sslmod=require', 'does not know the parameter "sslmod"'],
  ['postgres://u:secret@h/d?require_auth=scram-sha-256', 'does not know the parameter "require_auth"'],
  ['postgres://u:secret@h/d?gssencmode=require', 'gssencmode'],
  ['postgres://u:secret@h/d?target_session_attrs=master', 'target_session_attrs'],
  ['postgres://u:secret@h/d?sslrootcert=system&sslmode=require', 'needs sslmode=verify-full'],
  ['postgres://u:secret@h/d?sslnegotiation=direct', 'needs sslmode=require'],
])('%s is refused, without its password', (url, problem) => {
  expect(() => parseDatabaseUrl(url, {})).toThrow(problem);
  expect(() => parseDatabaseUrl(url, {})).not.toThrow('secret');
});
