<channel><item/></channel>
