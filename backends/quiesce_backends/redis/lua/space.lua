-- The start of every script. A space's keys share a prefix, which puts them in one hash slot:
--
--   head        "<format> <sequence> <oldest commit in the log> <the log's size> <token>"
--   log         a stream with the ids <sequence>-0: the previous token, the token, the writes
--   documents   a hash: id -> "<version> <key set's version> <number of entries>"
--   d:<id>      a hash: key -> "<version> <bytes>"
--   l:<lease>   the holder, until it expires
--
-- KEYS starts with the first three. It also lists every other key that the script touches, so that
-- a cluster holds the script back while they are on their way to another node.

local HEAD, LOG, DOCUMENTS = KEYS[1], KEYS[2], KEYS[3]
local PREFIX = string.sub(HEAD, 1, -#'head' - 1)
local WRITE = '>I4c0I4c0I4c0B' -- document, key, bytes, and 0 for a delete
local call = redis.call

-- Lua's own conversion rounds at 14 digits.
local function digits(number)
  return string.format('%d', number)
end

local function damaged(what)
  error({err = 'DAMAGED ' .. what})
end

local function read_head()
  local stored = call('GET', HEAD)
  if not stored then
    if call('EXISTS', LOG, DOCUMENTS) > 0 then damaged('its head is gone') end
    return {sequence = 0, oldest = 1, size = 0, token = ''}
  end
  local format = tonumber(string.match(stored, '^%d+') or 0)
  if format > FORMAT then error({err = 'NEWER ' .. format}) end
  local sequence, oldest, size, start = string.match(stored, '^%d+ (%d+) (%d+) (%d+) ()')
  if not sequence then damaged('its head cannot be read') end
  return {
    sequence = tonumber(sequence), oldest = tonumber(oldest), size = tonumber(size),
    token = string.sub(stored, start),
  }
end

local function read_document(id)
  local version, keys_version, count =
    string.match(call('HGET', DOCUMENTS, id) or '0 0 0', '^(%d+) (%d+) (%d+)$')
  local entries = PREFIX .. 'd:' .. id
  count = tonumber(count)
  if call('HLEN', entries) ~= count then damaged('part of the document "' .. id .. '" is gone') end
  return {entries = entries, version = version, keys_version = keys_version, count = count}
end

