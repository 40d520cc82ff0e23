-- Redis does not roll a script back, so all that can fail comes before or at the first write.
-- Returns the sequence number, or a list of one item: why not. That is "behind", "overtaken", or
-- the index of the precondition that failed.

local token, after, after_token, exclusive = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4] == '1'
local most_commits, most_bytes, writes = tonumber(ARGV[5]), tonumber(ARGV[6]), ARGV[7]
local PRECONDITIONS = 8 -- from here on, in fours: kind, name, key, what is expected
local BATCH = 64

local head = read_head()
local latest = after == head.sequence and after_token == head.token

if not latest then
  if after >= head.sequence then return {'behind'} end
  local sequence, previous = after, after_token
  while sequence < head.sequence do
    local records = call('XRANGE', LOG, digits(sequence + 1), '+', 'COUNT', BATCH)
    if #records == 0 then return {'behind'} end
    for _, record in ipairs(records) do
      sequence = sequence + 1
      if record[1] ~= digits(sequence) .. '-0' or record[2][2] ~= previous then
        return {'behind'}
      end
      previous = record[2][4]
      if previous == token then return sequence end
    end
  end
end

local documents = {}
local function document_of(id)
  documents[id] = documents[id] or read_document(id)
  return documents[id]
end

for i = PRECONDITIONS, #ARGV, 4 do
  local kind, name = ARGV[i], ARGV[i + 1]
  local found
  if kind == 'lease' then
    found = call('GET', PREFIX .. 'l:' .. name)
  elseif kind == 'entry' then
    found = string.match(call('HGET', document_of(name).entries, ARGV[i + 2]) or '0', '^%d+')
  else
    found = document_of(name)[kind]
  end
  if found ~= ARGV[i + 3] then return {(i - PRECONDITIONS) / 4} end
end
if exclusive and not latest then return {'overtaken'} end

local position = 1
while position <= #writes do
  local id, _, _, _, following = struct.unpack(WRITE, writes, position)
  document_of(id)
  position = following
end

local function require_permission(command, ...)
  if not redis.acl_check_cmd(command, ...) then error({err = 'FORBIDDEN ' .. command}) end
end
require_permission('HSET', DOCUMENTS, '', '')
require_permission('HDEL', DOCUMENTS, '')
require_permission('SET', HEAD, '')
local oldest, size = head.oldest, head.size + #writes
local sequence = head.sequence + 1
local trim = sequence - oldest >= most_commits or size > most_bytes
if trim then
  require_permission('XRANGE', LOG, '-', '+')
  require_permission('XTRIM', LOG, 'MINID', '0')
end

local version = digits(sequence)
call('XADD', LOG, version .. '-0', 'previous', head.token, 'token', token, 'writes', writes)

position = 1
while position <= #writes do
  local id, key, value, present, following = struct.unpack(WRITE, writes, position)
  local document = documents[id]
  local growth
  if present == 1 then
    growth = call('HSET', document.entries, key, version .. ' ' .. value)
    document.version = version
  else
    growth = -call('HDEL', document.entries, key)
  end
  if growth ~= 0 then
    document.count = document.count + growth
    document.version, document.keys_version = version, version
  end
  position = following
end
for id, document in pairs(documents) do
  if document.version == version then
    if document.count == 0 then
      call('HDEL', DOCUMENTS, id)
    else
      call('HSET', DOCUMENTS, id, version .. ' ' .. document.keys_version .. ' ' .. document.count)
    end
  end
end

if trim then
  -- Trim more than is needed, so that most commits have nothing to trim.
  most_commits = most_commits - math.min(math.floor(most_commits / 8), BATCH)
  most_bytes = most_bytes - math.floor(most_bytes / 64)
  local count = 1 -- few at first, since to learn a record's size is to copy it
  repeat
    local records = call('XRANGE', LOG, digits(oldest), digits(sequence - 1), 'COUNT', count)
    count = math.min(2 * count, BATCH)
    local enough = #records == 0
    if enough then oldest, size = sequence, #writes end
    for _, record in ipairs(records) do
      oldest, size = tonumber(string.match(record[1], '^%d+')) + 1, size - #record[2][6]
      enough = sequence - oldest < most_commits and size <= most_bytes
      if enough then break end
    end
  until enough
  call('XTRIM', LOG, 'MINID', digits(oldest))
end

call('SET', HEAD, string.format('%d %d %d %d ', FORMAT, sequence, oldest, size) .. token)
return sequence
