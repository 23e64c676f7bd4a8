/** Each row is `a country's names|its adjectives|some of its cities`, with commas within each list. */
const COUNTRIES_BY_CONTINENT: Readonly<Record<string, readonly string[]>> = {
  Europe: [
    'Austria|Austrian|Vienna,Graz,Salzburg,Linz,Innsbruck',
    'Belgium|Belgian|Brussels,Antwerp,Ghent,Bruges',
    'Bulgaria|Bulgarian|Sofia,Plovdiv',
    'Croatia|Croatian|Zagreb,Dubrovnik',
    'Czechia,Czech Republic|Czech|Prague,Brno',
    'Denmark|Danish|Copenhagen,Aarhus',
    'Estonia|Estonian|Tallinn',
    'Finland|Finnish|Helsinki,Tampere',
    'France|French|Paris,Lyon,Marseille,Toulouse,Bordeaux,Lille,Strasbourg',
    'Germany|German|Berlin,Munich,Hamburg,Frankfurt,Cologne,Stuttgart,Dresden,Leipzig',
    'Greece|Greek|Athens,Thessaloniki',
    'Hungary|Hungarian|Budapest',
    'Iceland|Icelandic|Reykjavik',
    'Ireland|Irish|Dublin,Cork,Galway',
    'Italy|Italian|Rome,Milan,Naples,Turin,Florence,Venice,Bologna',
    'the Netherlands,Netherlands,Holland|Dutch|Amsterdam,Rotterdam,Utrecht,The Hague',
    'Norway|Norwegian|Oslo,Bergen',
    'Poland|Polish|Warsaw,Krakow,Gdansk',
    'Portugal|Portuguese|Lisbon,Porto',
    'Romania|Romanian|Bucharest,Cluj',
    'Russia|Russian|Moscow,St. Petersburg,Saint Petersburg',
    'Serbia|Serbian|Belgrade',
    'Spain|Spanish|Madrid,Barcelona,Valencia,Seville,Bilbao',
    'Sweden|Swedish|Stockholm,Gothenburg,Malmö',
    'Switzerland|Swiss|Zurich,Zürich,Geneva,Basel,Bern,Lausanne',
    'Turkey,Türkiye|Turkish|Istanbul,Ankara,Izmir',
    'Ukraine|Ukrainian|Kyiv,Kiev,Lviv',
    'Britain,United Kingdom,UK,England,Scotland,Wales|British,Scottish,Welsh|London,Manchester,Birmingham,Liverpool,Leeds,Bristol,Oxford,Cambridge,Edinburgh,Glasgow,Cardiff,Belfast',
  ],
  Asia: [
    'Bangladesh|Bangladeshi|Dhaka',
    'China|Chinese|Beijing,Shanghai,Shenzhen,Guangzhou,Chengdu,Hong Kong',
    'India|Indian|Mumbai,Delhi,Bangalore,Bengaluru,Chennai,Kolkata,Hyderabad,Pune',
    'Indonesia|Indonesian|Jakarta,Bandung,Bali',
    'Iran|Iranian|Tehran',
    'Israel|Israeli|Tel Aviv,Jerusalem,Haifa',
    'Japan|Japanese|Tokyo,Osaka,Kyoto,Yokohama,Sapporo',
    'Lebanon|Lebanese|Beirut',
    'Malaysia|Malaysian|Kuala Lumpur,Penang',
    'Pakistan|Pakistani|Karachi,Lahore,Islamabad',
    'the Philippines,Philippines|Filipino|Manila,Cebu',
    'Saudi Arabia|Saudi|Riyadh,Jeddah',
    'South Korea,Korea|Korean|Seoul,Busan',
    'Taiwan|Taiwanese|Taipei',
    'Thailand|Thai|Bangkok,Chiang Mai',
    'the Emirates,UAE|Emirati|Dubai,Abu Dhabi',
    'Vietnam|Vietnamese|Hanoi,Ho Chi Minh City,Saigon',
  ],
  Africa: [
    'Egypt|Egyptian|Cairo,Alexandria',
    'Ethiopia|Ethiopian|Addis Ababa',
    'Ghana|Ghanaian|Accra',
    'Kenya|Kenyan|Nairobi,Mombasa',
    'Morocco|Moroccan|Casablanca,Marrakech,Rabat',
    'Nigeria|Nigerian|Lagos,Abuja',
    'South Africa|South African|Cape Town,Johannesburg,Durban,Pretoria',
  ],
  'North America': [
    'Canada|Canadian|Toronto,Vancouver,Montreal,Calgary,Ottawa,Quebec',
    'Cuba|Cuban|Havana',
    'Mexico|Mexican|Mexico City,Guadalajara,Monterrey',
    'the United States,United States,USA,America|American|New York,NYC,Brooklyn,Manhattan,Los Angeles,Chicago,Houston,Phoenix,Philadelphia,San Diego,Dallas,Austin,San Francisco,Seattle,Denver,Boston,Washington,Miami,Atlanta,Detroit,Portland,Las Vegas,New Orleans,California,Texas,Florida,Ohio',
  ],
  'South America': [
    'Argentina|Argentine,Argentinian|Buenos Aires,Córdoba',
    'Brazil|Brazilian|São Paulo,Sao Paulo,Rio de Janeiro,Rio,Brasília',
    'Chile|Chilean|Santiago',
    'Colombia|Colombian|Bogotá,Bogota,Medellín',
    'Peru|Peruvian|Lima,Cusco',
  ],
  Oceania: [
    'Australia|Australian,Aussie|Sydney,Melbourne,Brisbane,Perth,Adelaide',
    'New Zealand|Kiwi|Auckland,Wellington,Christchurch',
  ],
};

export const CONTINENTS = Object.keys(COUNTRIES_BY_CONTINENT);

export const COUNTRIES = Object.entries(COUNTRIES_BY_CONTINENT).flatMap(([continent, rows]) =>
  rows.map((row) => {
    const [names, adjectives, cities] = row.split('|').map((part) => part.split(','));
    return { continent, names, adjectives, cities };
  }),
);
