-- Lists about ARGV[2] fields of the hash KEYS[4] from the cursor ARGV[1], leaving the values here.
-- ARGV[3] is the document whose hash that is, unless it is the hash of all documents.

read_head()
if ARGV[3] then
  read_document(ARGV[3])
elseif call('EXISTS', DOCUMENTS) == 0 then
  -- That is right if everything was deleted, and so not if the latest commit stored something.
  local latest = call('XREVRANGE', LOG, '+', '-', 'COUNT', 1)[1]
  local writes, position = latest and latest[2][6] or '', 1
  while position <= #writes do
    local _, _, _, present, following = struct.unpack(WRITE, writes, position)
    if present == 1 then damaged('its list of documents is gone') end
    position = following
  end
end
local page = call('HSCAN', KEYS[4], ARGV[1], 'COUNT', ARGV[2])
local names = {}
for i = 1, #page[2], 2 do names[#names + 1] = page[2][i] end
return {page[1], names}
