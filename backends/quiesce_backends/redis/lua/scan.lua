-- Lists about ARGV[2] fields of the hash KEYS[4] from the cursor ARGV[1], leaving the values here.

read_head()
local page = call('HSCAN', KEYS[4], ARGV[1], 'COUNT', ARGV[2])
local names = {}
for i = 1, #page[2], 2 do names[#names + 1] = page[2][i] end
return {page[1], names}
