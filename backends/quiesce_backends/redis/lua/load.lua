-- ARGV holds each query as: document, 1 for values, the number of keys or -1 for all, the keys.
-- Returns the sequence number, the token, and for each query its two versions and a flat list of
-- keys and entries.

local head = read_head()
local reply = {head.sequence, head.token}
local i = 1
while i <= #ARGV do
  local document, values, count = read_document(ARGV[i]), ARGV[i + 1] == '1', tonumber(ARGV[i + 2])
  i = i + 3
  local found = {}
  if count < 0 then
    found = call('HGETALL', document.entries)
  else
    for k = i, i + count - 1 do
      local entry = call('HGET', document.entries, ARGV[k])
      if entry then
        found[#found + 1] = ARGV[k]
        found[#found + 1] = entry
      end
    end
    i = i + count
  end
  if not values then
    for k = 2, #found, 2 do found[k] = string.match(found[k], '^%d+') end
  end
  reply[#reply + 1] = {document.version, document.keys_version, found}
end
return reply
